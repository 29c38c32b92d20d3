#include "record/misses.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/system/text.hpp"
#include "record/tools.hpp"

namespace cubinet {
namespace {

// A value that starts with "#" is a digest, and is not shown.
std::vector<std::string> differences(const CacheEntry& recorded, const CacheEntry& compiled) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const Param& trait : recorded.traits) values[trait.name][0] = trait.value;
  for (const Param& trait : compiled.traits) values[trait.name][1] = trait.value;
  std::vector<std::string> found;
  for (const auto& [name, pair] : values) {
    const auto& [before, now] = pair;
    if (before == now) continue;
    found.push_back(before.starts_with('#') || now.starts_with('#')
                        ? name
                        : fmt::format("{} ({}, recorded as {})", name, now.empty() ? "absent" : now,
                                      before.empty() ? "absent" : before));
  }
  return found;
}

}  // namespace

std::string Miss::text() const { return fmt::format("{} {} {}: {}", jit, kind, kernel, reason); }

std::string MissFinder::explain(const std::string& jit, const CacheEntry& entry) const {
  bool has_part = false;
  std::optional<std::vector<std::string>> nearest;
  for (const FittingPart& part : replay_.fit().parts) {
    if (label_of(*part.part) != jit) continue;
    has_part = true;
    for (const CacheEntry* recorded : part.entries) {
      if (recorded->kernel != entry.kernel || recorded->kind != entry.kind) continue;
      std::vector<std::string> found = differences(*recorded, entry);
      if (!nearest || found.size() < nearest->size()) nearest = std::move(found);
    }
  }
  if (!has_part) return "no part for this JIT is in use";
  if (!nearest) return "none of that name was recorded";
  if (nearest->empty()) {
    return entry.traits.empty() ? "it differs from those recorded under that name"
                                : "it differs from a recorded one in its source or its constants";
  }
  constexpr size_t kShown = 6;
  const size_t more = nearest->size() - std::min(nearest->size(), kShown);
  nearest->resize(nearest->size() - more);
  return fmt::format("it differs from the nearest recorded one in {}{}", fmt::join(*nearest, ", "),
                     more == 0 ? "" : fmt::format(" and {} more", more));
}

std::vector<Finding> MissFinder::refused_compiles(bool last) {
  const fs::path& root = replay_.workspace().root();
  std::vector<Finding> findings;
  for (const auto& [name, status] : list_tree(root / kRefused)) {
    if (!last && status.st_mtime + 1 >= time(nullptr)) continue;
    if (!seen_.insert(fmt::format("{}/{}", kRefused, name)).second) continue;
    const std::string text = try_read_file(root / kRefused / name).value_or("");
    const std::string command = text.substr(0, text.find('\n'));
    const auto jit = std::ranges::find_if(replay_.jits(), [&](const Jit& each) {
      return contains(command, (root / each.label()).native() + '/');
    });
    Finding& finding = findings.emplace_back(Finding{nullptr, {.kind = "kernel"}});
    const size_t space = command.find(' ');
    if (jit == replay_.jits().end()) {
      finding.entry.kernel = fmt::format("({})", command.substr(space + 1, 100));
      continue;
    }
    finding.entry.kernel = fs::path(command.substr(0, space)).filename();
    finding.jit = &*jit;
    if (jit->describe_source != nullptr) jit->describe_source(text, finding.entry);
  }
  return findings;
}

std::vector<Miss> MissFinder::next(bool last) {
  std::vector<Miss> misses;
  for (const auto& [jit, entry] : replay_.compiled(seen_)) {
    for (const RecordedFile& file : entry.files) seen_.insert(jit->label() + '/' + file.path);
    if (entry.kind == kData) continue;
    misses.push_back({jit->label(), entry.kind, entry.kernel, explain(jit->label(), entry)});
  }
  for (const auto& [jit, entry] : refused_compiles(last)) {
    const std::string name = jit == nullptr ? "unknown" : jit->label();
    misses.push_back(
        {name, entry.kind, entry.kernel, explain(name, entry) + ", and there is no compiler"});
  }
  return misses;
}

}  // namespace cubinet
