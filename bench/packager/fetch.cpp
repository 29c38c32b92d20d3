// Times opening an archive, and fetching one artifact from an archive that was just opened.
// Usage: fetch_bench ARCHIVE
#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "common/system/files.hpp"
#include "common/system/text.hpp"
#include "format/archive.hpp"
#include "load/stopwatch.hpp"
#include "select/catalog.hpp"

namespace cubinet {
namespace {

// A fetch's time is the least of these.
constexpr int kRepeats = 3;

// With the file cached, a fetch never waits, and this clock leaves other processes out.
double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double resident_megabytes() {
  const auto words = split(read_file("/proc/self/status"), " \t\n");
  return std::stod(std::ranges::find(words, "VmRSS:")[1]) / 1024;
}

// The index page, then the block and its bases, with their digests checked.
double fetch_seconds(const std::string& path, const Entry& wanted) {
  const Archive archive(Storage::file(path));
  const double began = cpu_seconds();
  for (const Entry* entry : archive.entries(wanted.variant.key())) {
    if (entry->blob == wanted.blob) archive.read(entry->blob);
  }
  return cpu_seconds() - began;
}

void run(const std::string& path) {
  Stopwatch watch;
  Catalog catalog;
  catalog.open({}, {&path, 1});
  const double opening = watch.lap();
  const double resident = resident_megabytes();

  const auto entries = catalog.archives.at(0)->entries();
  fmt::print("open {} artifacts: {:.2f} ms; the process has {:.1f} MB resident\n", entries.size(),
             1e3 * opening, resident);
  std::vector<double> times(catalog.archives[0]->blob_count(), 1e9);
  std::vector<const Entry*> by_blob(times.size());
  for (const Entry* entry : entries) by_blob[entry->blob] = entry;
  std::erase(by_blob, nullptr);
  times.resize(by_blob.size());
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    for (size_t i = 0; i < times.size(); ++i)
      times[i] = std::min(times[i], fetch_seconds(path, *by_blob[i]));
  }
  const Entry* slowest = by_blob[std::ranges::max_element(times) - times.begin()];
  fmt::print("the slowest to fetch has {}\n",
             size_text(catalog.archives[0]->blob(slowest->blob).size));
  std::ranges::sort(times);
  fmt::print(
      "fetch each of {} modules: median {:.2f} ms, 99th percentile {:.2f} ms, worst {:.2f} ms\n",
      times.size(), 1e3 * times[times.size() / 2], 1e3 * times[times.size() * 99 / 100],
      1e3 * times.back());
}

}  // namespace
}  // namespace cubinet

int main(int count, char** words) {
  try {
    if (count != 2) throw std::runtime_error("usage: fetch_bench ARCHIVE");
    cubinet::run(words[1]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
