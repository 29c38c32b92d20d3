#include "select/selection.hpp"

#include <algorithm>
#include <set>

#include "format/error.hpp"

namespace cubinet {
namespace {

Verdict judge(const Entry& entry, const Target& target, const Catalog& catalog,
              const Device& device) {
  const Compiled& compiled = entry.compiled;
  if (!target.runs_on(device.capability)) return Verdict::wrong_device;
  if (catalog.lock && is_stale(entry, *catalog.lock)) return Verdict::stale;
  if (compiled.debug && !catalog.allow_debug) return Verdict::debug;
  if (driver_needed(compiled, target) > device.driver) return Verdict::driver_too_old;
  if (shared_memory_needed(compiled) > device.shared_memory) return Verdict::too_big;
  return Verdict::usable;
}

// The same order as Variant::key() gives, without building the keys.
bool precedes(const Variant& a, const Variant& b) {
  if (const int order = a.implementation.compare(b.implementation)) return order < 0;
  return std::ranges::lexicographical_compare(
      a.params, b.params, [](const Param& x, const Param& y) {
        return std::tie(x.name, x.value) < std::tie(y.name, y.value);
      });
}

template <typename Visit>
void for_each_entry(const Catalog& catalog, const Visit& visit) {
  std::string damage;  // see index_damage
  for (const auto& archive : catalog.archives) {
    for (const Entry* entry : archive->entries({}, &damage)) visit(*entry);
  }
}

}  // namespace

bool is_stale(const Entry& entry, const Lock& lock) {
  const auto item = lock.items.find({entry.variant.kernel, entry.variant.implementation});
  if (item == lock.items.end() || item->second.fingerprint != entry.fingerprint) return true;
  const std::optional<Digest>& external = item->second.external;
  return external && !entry.external.empty() && entry.external != bytes_of(*external);
}

uint32_t shared_memory_of(int capability) {
  if (capability < 70) return 48 << 10;
  if (capability < 80) return capability == 75 ? 64 << 10 : 96 << 10;
  if (capability == 80 || capability == 87) return 163 << 10;
  return capability >= 90 && capability < 120 ? 227 << 10 : 99 << 10;
}

uint32_t driver_needed(const Compiled& compiled, const Target& target) {
  return target.ptx ? driver_for_ptx(compiled.ptx_version) : compiled.toolkit / 1000 * 1000;
}

uint64_t shared_memory_needed(const Compiled& compiled) {
  const int64_t dynamic = compiled.constant("shared_memory").value_or(0);
  return compiled.static_shared + static_cast<uint64_t>(std::max<int64_t>(dynamic, 0));
}

std::optional<std::string> read_code(Candidate& candidate) {
  try {
    return candidate.archive->read(candidate.entry->blob);
  } catch (const Error& error) {
    candidate.verdict = Verdict::damaged;
    candidate.detail = error.what();
    return std::nullopt;
  }
}

const Candidate* Choice::best() const {
  const auto found = std::ranges::find(candidates, Verdict::usable, &Candidate::verdict);
  return found == candidates.end() ? nullptr : &*found;
}

bool Selection::usable() const {
  return std::ranges::any_of(choices, [](const Choice& c) { return c.best() != nullptr; });
}

Selection select_kernel(const Catalog& catalog, const Device& device, std::string_view kernel) {
  const auto by_variant = [](const Candidate& a, const Candidate& b) {
    return precedes(a.entry->variant, b.entry->variant);
  };
  Selection selection;
  std::vector<Candidate> all;
  for (const auto& archive : catalog.archives) {
    const auto merged = std::ssize(all);
    std::string damage;
    for (const Entry* entry : archive->entries(kernel_prefix(kernel), &damage)) {
      // A target this release cannot parse is for a device it does not know.
      const Target target = Target::parse(entry->target).value_or(Target{});
      all.push_back({archive.get(), entry, target, judge(*entry, target, catalog, device), {}});
    }
    if (!damage.empty()) selection.damaged_pages.push_back({archive->label(), damage, true});
    std::inplace_merge(all.begin(), all.begin() + merged, all.end(), by_variant);
  }
  for (Candidate& candidate : all) {
    if (selection.choices.empty() ||
        by_variant(selection.choices.back().candidates[0], candidate)) {
      selection.choices.emplace_back();
    }
    // After all of its rank, so that ties go to the earlier archive.
    auto& ranked = selection.choices.back().candidates;
    const auto place = std::ranges::upper_bound(ranked, candidate.target.rank(), {},
                                                [](const Candidate& c) { return c.target.rank(); });
    ranked.insert(place, std::move(candidate));
  }
  return selection;
}

std::vector<std::string> kernel_names(const Catalog& catalog) {
  std::set<std::string> names;
  for_each_entry(catalog, [&](const Entry& entry) { names.insert(entry.variant.kernel); });
  return {names.begin(), names.end()};
}

Selection index_damage(const Catalog& catalog) {
  Selection lost;
  for (const auto& archive : catalog.archives) {
    std::string damage;
    archive->entries({}, &damage);
    if (!damage.empty()) lost.damaged_pages.push_back({archive->label(), damage, true});
  }
  return lost;
}

std::vector<std::string> required_kernels(const Catalog& catalog, const Device& device) {
  if (catalog.required) return *catalog.required;
  std::set<std::string> names;
  if (catalog.lock) {
    for (const auto& [key, item] : catalog.lock->items) {
      if (item.supports.meant_for(device.capability)) names.insert(key.first);
    }
  } else {
    for_each_entry(catalog, [&](const Entry& entry) {
      if (names.contains(entry.variant.kernel)) return;
      const auto rule = TargetRule::parse(entry.supports);
      if (rule && rule->meant_for(device.capability)) names.insert(entry.variant.kernel);
    });
  }
  return {names.begin(), names.end()};
}

}  // namespace cubinet
