#include "common/system/resources.hpp"

#include <sched.h>

#include <algorithm>
#include <charconv>

#include "common/system/text.hpp"

namespace cubinet {
namespace {

// The number at `position` among the file's words. "max" and -1 give nothing.
std::optional<uint64_t> number_in(const fs::path& file, size_t position = 0) {
  const auto words = split(try_read_file(file).value_or(""), " \n");
  if (position >= words.size()) return std::nullopt;
  const std::string& word = words[position];
  uint64_t value = 0;
  if (std::from_chars(word.data(), word.data() + word.size(), value).ec != std::errc()) return {};
  return value;
}

// This process's cgroup and its ancestors, in version 2 and in version 1's `controller`.
std::vector<fs::path> cgroups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  for (const auto& line : split(try_read_file(root / "proc/self/cgroup").value_or(""), "\n")) {
    const bool unified = line.starts_with("0::");
    if (!unified && !contains(line, controller)) continue;
    fs::path folder = root / "sys/fs/cgroup" / (unified ? "" : controller);
    folders.push_back(folder);
    for (const auto& part : split(line.substr(std::min(line.find('/'), line.size())), "/")) {
      folders.push_back(folder /= part);
    }
  }
  return folders;
}

}  // namespace

unsigned available_cores(const fs::path& root) {
  cpu_set_t mask;
  uint64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 1;
  const auto limit = [&](std::optional<uint64_t> quota, std::optional<uint64_t> period) {
    if (quota && period && *period > 0) cores = std::min(cores, (*quota + *period - 1) / *period);
  };
  for (const fs::path& group : cgroups(root, "cpu")) {
    limit(number_in(group / "cpu.max", 0), number_in(group / "cpu.max", 1));
    limit(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"));
  }
  return std::max<unsigned>(cores, 1);
}

uint64_t available_memory(const fs::path& root) {
  uint64_t bytes = UINT64_MAX;
  const auto words = split(try_read_file(root / "proc/meminfo").value_or(""), " \n");
  const auto label = std::ranges::find(words, "MemAvailable:");
  if (words.end() - label > 1) bytes = std::stoull(label[1]) << 10;
  for (const fs::path& group : cgroups(root, "memory")) {
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      bytes = std::min(bytes, number_in(group / file).value_or(UINT64_MAX));
    }
  }
  return bytes;
}

}  // namespace cubinet
