#include "build/usage/record.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "build/source/includes.hpp"
#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "format/usage.hpp"
#include "select/request.hpp"

namespace cubinet {
namespace {

constexpr uint64_t kMaxRecordBytes = 256 << 20;

}  // namespace

UsageRecord::UsageRecord(const std::vector<std::string>& paths, const std::string& set) {
  for (const std::string& path : paths) {
    std::string text = normalised(read_file(path, kMaxRecordBytes));
    std::ranges::replace(text, '\r', '\n');
    std::istringstream lines(text);
    size_t number = 0;
    for (std::string line; std::getline(lines, line);) {
      read_line(line, set, fmt::format("{}:{}", path, ++number));
    }
  }
  if (used_.empty() && started_.empty() && missed_.empty()) {
    stop("{} has no usage of the set '{}'{}. Run the workload with CUBINET_USAGE set.",
         fmt::join(paths, ", "), set,
         other_sets_.empty() ? "" : fmt::format(", only of '{}'", fmt::join(other_sets_, "', '")));
  }
}

void UsageRecord::read_line(std::string_view line, const std::string& set,
                            const std::string& place) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  if (line.empty()) return;
  std::vector<std::string> fields;
  std::istringstream parts{std::string(line)};
  for (std::string field; std::getline(parts, field, '\t');) fields.push_back(field);
  const auto malformed = [&] {
    stop(
        "{}: not a line of a usage record: used, started or missed, then the set, kernel, "
        "implementation and NAME=VALUE pairs, separated by tabs.",
        place);
  };
  auto* const list = fields[0] == usage::kUsed      ? &used_
                     : fields[0] == usage::kStarted ? &started_
                     : fields[0] == usage::kMissed  ? &missed_
                                                    : nullptr;
  if (list == nullptr || fields.size() < 3) malformed();
  Variant variant{fields[2], fields.size() > 3 ? fields[3] : "", {}};
  for (size_t i = 4; i < fields.size(); ++i) {
    const size_t equals = fields[i].find('=');
    if (equals == std::string::npos) malformed();
    variant.params.push_back({fields[i].substr(0, equals), fields[i].substr(equals + 1)});
  }
  std::ranges::sort(variant.params, {}, &Param::name);
  if (fields[1] == set) {
    list->try_emplace(variant.key(), variant);
  } else {
    other_sets_.insert(fields[1]);
  }
}

UsageRecord::Match UsageRecord::match(const std::vector<Variant>& available) const {
  std::map<std::string, const Variant*> by_key;
  for (const Variant& variant : available) by_key[variant.key()] = &variant;
  Match match;
  std::set<std::string> kernels;
  const auto keep = [&](const Variant& variant) {
    match.keys.insert(variant.key());
    kernels.insert(variant.kernel);
  };
  const auto keep_exactly = [&](const Variant& variant) {
    // Its last value may end in spaces, which the record's reader has dropped.
    const std::string key = variant.key();
    bool found = false;
    for (auto at = by_key.lower_bound(key); at != by_key.end() && at->first.starts_with(key);
         ++at) {
      if (at->first.find_first_not_of(' ', key.size()) != std::string::npos) continue;
      keep(*at->second);
      found = true;
    }
    if (!found) match.unmet.push_back(variant);
  };
  for (const auto& [key, variant] : used_) keep_exactly(variant);
  for (const auto& [key, request] : missed_) {
    std::vector<const Variant*> meant;
    for (auto at = by_key.lower_bound(kernel_prefix(request.kernel));
         at != by_key.end() && at->second->kernel == request.kernel; ++at) {
      if (request.implementation.empty() || request.implementation == at->second->implementation)
        meant.push_back(at->second);
    }
    meant = with_params(std::move(meant), request.params);
    for (const Variant* variant : meant) keep(*variant);
    if (meant.empty()) match.unmet.push_back(request);
  }
  // Start-up needs some variant of each required kernel, even one that the workload never calls.
  const std::set<std::string> called = kernels;
  for (const auto& [key, variant] : started_) {
    if (!called.contains(variant.kernel)) keep_exactly(variant);
  }
  return match;
}

}  // namespace cubinet
