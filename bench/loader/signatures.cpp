#include <fmt/format.h>

#include <ctime>
#include <cubinet.hpp>

#include "bench.hpp"
#include "common/signing/secret_key.hpp"
#include "common/system/files.hpp"
#include "load/stopwatch.hpp"
#include "select/catalog.hpp"

namespace cubinet::bench {
namespace {

constexpr int kSignatureRounds = 1001;

double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// Through the C API, so that it includes reading the lock and the key.
void print_signature_row(const std::string& label, const Subject& subject,
                         const std::string& trust) {
  const char* path = subject.path.c_str();
  auto options = defaults<cubinet_options>();
  options.paths = &path;
  options.path_count = 1;
  options.lock = subject.lock.empty() ? nullptr : subject.lock.c_str();
  options.trust = trust.empty() ? nullptr : trust.c_str();
  std::vector<double> wall;
  std::vector<double> cpu;
  for (int round = 0; round < kSignatureRounds; ++round) {
    Stopwatch watch;
    const double start = cpu_seconds();
    const Set set(options);
    cpu.push_back(cpu_seconds() - start);
    wall.push_back(watch.lap());
  }
  fmt::print("{:<64}{:>9.3f}{:>9.3f}{:>20.3f}\n", label, median_ms(wall), median_ms(cpu),
             1e3 * cpu[0]);
}

}  // namespace

void time_signatures(const std::string& label, const Subject& subject) {
  const std::string original = read_file(subject.path);
  SignedDirectory parts(Archive(Storage::memory(original, label)).directory());
  const std::string rest = original.substr(sizeof(Header) + parts.bytes().size());
  parts.signatures.clear();
  std::string head = head_of(parts.bytes());

  const Scratch scratch;
  const Subject copy{scratch.path() / "signed.cubinet", subject.lock};
  fmt::print("\n{:<64}{:>9}{:>9}{:>20}\n",
             fmt::format("cubinet_open, medians of {} rounds", kSignatureRounds), "wall ms",
             "CPU ms", "first round CPU ms");
  print_signature_row(label + ", no trusted key", subject, "");
  for (size_t count = 1; count <= kMaxSignatures; ++count) {
    const SecretKey key = SecretKey::generate();
    head = key.signed_head(head.substr(sizeof(Header)));
    write_file(copy.path, head + rest);
    const auto objection =
        Trust().demand({key.public_key()}, "it").objection(Archive(Storage::file(copy.path)));
    if (objection) throw std::runtime_error("the signed copy " + *objection);
    print_signature_row(fmt::format("{}, {} signatures checked", label, count), copy,
                        key.public_text());
  }
}

}  // namespace cubinet::bench
