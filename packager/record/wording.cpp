#include "record/wording.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/system/text.hpp"
#include "record/jit.hpp"

namespace cubinet {

std::string gpu_of(const Part& part) {
  for (const Requirement& each : part.requirements) {
    if (each.name == kGpu) return each.version;
    if (each.name == kCapability) return each.name + ' ' + each.version;
  }
  return "";
}

std::string requirements_text(const Part& part) {
  std::vector<std::string> words;
  for (const Requirement& each : part.requirements) {
    if (each.version.empty()) continue;
    const bool plain = each.name == kGpu || each.name == kProcessor || each.name == kPython;
    words.push_back(plain ? each.version : each.name + ' ' + each.version);
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

std::string time_text(const Origin& origin) {
  constexpr uint64_t kLastTime = 253'402'300'799;  // in the year 9999
  return fmt::format("{:%Y-%m-%d %H:%M} UTC",
                     fmt::gmtime(static_cast<time_t>(std::min(origin.time, kLastTime))));
}

size_t count_compiled(std::span<const CacheEntry> entries) {
  return entries.size() - std::ranges::count(entries, kData, &CacheEntry::kind);
}

std::string recording_text(std::span<const Part> parts, std::span<const CacheEntry> entries) {
  std::map<std::string, size_t> counts;
  for (const CacheEntry& entry : entries) {
    if (entry.kind != kData) ++counts[label_of(parts[entry.part])];
  }
  std::vector<std::string> words;
  words.reserve(counts.size());
  for (const auto& [jit, count] : counts) words.push_back(fmt::format("{} {}", jit, count));
  return fmt::format("{} ({})", counted(count_compiled(entries), "entry", "entries"),
                     fmt::join(words, ", "));
}

}  // namespace cubinet
