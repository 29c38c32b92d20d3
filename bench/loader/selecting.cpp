#include <fmt/format.h>

#include "bench.hpp"
#include "common/archive/writer.hpp"
#include "load/stopwatch.hpp"
#include "select/explain.hpp"

namespace cubinet::bench {
namespace {

constexpr int kSelectionRounds = 101;

// Each round starts from nothing but the operating system's file cache.
void print_row(const std::string& label, const Subject& subject,
               const std::optional<std::vector<std::string>>& required = {}) {
  const Device device{"a GPU", 90, 13000, shared_memory_of(90)};
  std::vector<double> opening;
  std::vector<double> both;
  size_t variants = 0;
  for (int round = 0; round < kSelectionRounds; ++round) {
    Stopwatch watch;
    Catalog catalog{.required = required};
    if (!subject.lock.empty()) catalog.lock = Lock::parse(subject.lock);
    catalog.open({}, {&subject.path, 1});
    opening.push_back(watch.lap());
    variants = 0;
    require_kernels(catalog, device, [&](const std::string& kernel) {
      Selection selection = select_kernel(catalog, device, kernel);
      variants += selection.choices.size();
      return selection;
    });
    both.push_back(opening.back() + watch.lap());
  }
  fmt::print("{:<44}{:>9}{:>10.3f}{:>17.3f}{:>15.3f}\n", label, variants, median_ms(opening),
             median_ms(both), 1e3 * both[0]);
}

// Kernels of 50 variants and two targets each. Selection reads no code, so they share one module.
Subject generate(const fs::path& path, int artifacts) {
  Contents contents{"generated", "1"};
  contents.modules.push_back({"", 4, digest_of("code"), [] { return "code"; }});
  Lock lock{contents.name};
  for (int i = 0; i < artifacts; ++i) {
    const std::string kernel = fmt::format("kernel{}", i / 100);
    const int rows = i % 100 / 10 * 16;
    const int stages = i % 10 / 2;
    lock.items[{kernel, ""}].fingerprint = digest_of(kernel);
    contents.entries.push_back(
        {{kernel, "", {{"rows", std::to_string(rows)}, {"stages", std::to_string(stages)}}},
         i % 2 == 0 ? "sm_90a" : "compute_80",
         "*",
         digest_of(kernel),
         {.symbol = fmt::format("_ZN9generated9{}INS_6ConfigILi{}ELi{}EEEEEvNS_9ArgumentsE", kernel,
                                rows, stages),
          .argument_sizes = {128, 128, 8, 4, 4},
          .constants = {{"shared_memory", rows * stages * 256}, {"threads", 384}},
          .toolkit = 13000,
          .ptx_version = 9000}});
  }
  PackedArchive(contents, 1, nullptr).write(path);
  return {path, lock.text()};
}

}  // namespace

void time_selecting(const Subject& subject) {
  fmt::print("{:<44}{:>9}{:>10}{:>17}{:>15}\n",
             fmt::format("medians of {} rounds", kSelectionRounds), "variants", "open ms",
             "open+select ms", "first round ms");
  print_row(fs::path(subject.path).filename(), subject);
}

void time_selecting_at_scale() {
  const Scratch scratch;
  Subject subject;
  for (const int artifacts : {1000, 25000}) {
    subject = generate(scratch.path() / "generated.cubinet", artifacts);
    print_row(fmt::format("{} artifacts, one kernel required", artifacts), subject,
              std::vector<std::string>{"kernel5"});
    print_row(fmt::format("{} artifacts, all required", artifacts), subject);
  }
  time_signatures("25000 artifacts", subject);
}

}  // namespace cubinet::bench
