#include "record/misses.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/system/text.hpp"

namespace cubinet {
namespace {

// A value that starts with "#" is a digest, and is not shown.
std::vector<std::string> differences(const std::vector<Param>& recorded,
                                     const std::vector<Param>& compiled) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const Param& trait : recorded) values[trait.name][0] = trait.value;
  for (const Param& trait : compiled) values[trait.name][1] = trait.value;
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

// An entry's traits, and the settings in its first file if its JIT keeps any there.
template <typename Read>
std::vector<Param> traits_of(const Jit& jit, const CacheEntry& entry, const Read& read) {
  if (jit.settings == nullptr || entry.kind != "graph") return entry.traits;
  return jit.settings(read());
}

}  // namespace

std::string Miss::text() const { return fmt::format("{} {} {}: {}", jit, kind, kernel, reason); }

std::string MissFinder::explain(const Finding& finding) const {
  const Jit& jit = *finding.jit;
  const CacheEntry& entry = finding.entry;
  const std::vector<Param> traits =
      traits_of(jit, entry, [&] { return try_read_file(finding.file).value_or(""); });
  bool has_part = false;
  std::optional<std::vector<std::string>> nearest;
  for (const FittingPart& part : replay_.fit().parts) {
    if (label_of(*part.part) != jit.label()) continue;
    has_part = true;
    for (const CacheEntry* recorded : part.entries) {
      if (recorded->kernel != entry.kernel || recorded->kind != entry.kind) continue;
      if (!entry.files.empty() && recorded->files[0].path == entry.files[0].path)
        return "it was recorded, but has been written again";
      const auto read = [&] {
        const std::vector<uint32_t>& blobs = recorded->files[0].blobs;
        return blobs.empty() ? std::string() : part.archive->read(blobs[0]);
      };
      std::vector<std::string> found = differences(traits_of(jit, *recorded, read), traits);
      if (!nearest || found.size() < nearest->size()) nearest = std::move(found);
    }
  }
  if (!nearest) {
    std::string reason =
        has_part ? "none of that name was recorded" : "no part for this JIT is in use";
    const std::vector<Skipped>& skipped = replay_.fit().skipped;
    const auto own = std::ranges::find_if(skipped, [&](const Skipped& each) {
      return std::ranges::count(each.jits, jit.label()) > 0;
    });
    return own == skipped.end()
               ? reason
               : fmt::format("{}; a part that was skipped was {}", reason, own->reason);
  }
  if (nearest->empty()) {
    return traits.empty() ? "it differs from those recorded under that name"
                          : "it differs from a recorded one in its source or its constants";
  }
  constexpr size_t kShown = 6;
  const size_t more = nearest->size() - std::min(nearest->size(), kShown);
  nearest->resize(nearest->size() - more);
  return fmt::format("it differs from the nearest recorded one in {}{}", fmt::join(*nearest, ", "),
                     more == 0 ? "" : fmt::format(" and {} more", more));
}

Miss MissFinder::of_refusal(const Work& work) const {
  const auto jit = std::ranges::find(replay_.jits(), work.jit, &Jit::label);
  if (jit == replay_.jits().end()) return {work.jit, work.kind, work.name, "there is no compiler"};
  Finding finding{&*jit, {}, {.kind = work.kind, .kernel = work.name}};
  if (jit->describe_source != nullptr) jit->describe_source(work.source, finding.entry);
  return {work.jit, work.kind, finding.entry.kernel,
          explain(finding) + ", and there is no compiler"};
}

std::vector<Miss> MissFinder::next(const std::vector<Finding>& findings, bool has_ended) {
  std::vector<Miss> misses;
  for (const Finding& finding : findings) {
    if (finding.entry.kind == kData) continue;
    misses.push_back(
        {finding.jit->label(), finding.entry.kind, finding.entry.kernel, explain(finding)});
  }
  for (const Work& work : replay_.events().read()) {
    if (work.refused) {
      misses.push_back(of_refusal(work));
    } else if (work.reason.empty()) {
      compiles_.emplace(work.jit, work);
    } else {
      misses.push_back({work.jit, work.kind, work.name, work.reason, false});
    }
  }
  for (const Miss& miss : misses) missed_.insert(miss.jit);
  for (const auto& [jit, work] : compiles_) {
    if (has_ended && !missed_.contains(jit))
      misses.push_back({jit, work.kind, work.name, "it ran, but left nothing new in the cache"});
  }
  return misses;
}

}  // namespace cubinet
