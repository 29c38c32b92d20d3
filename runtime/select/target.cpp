#include "select/target.hpp"

#include <algorithm>
#include <charconv>

#include "format/error.hpp"

namespace cubinet {
namespace {

// Takes a capability off the front of `text`.
std::optional<int> take_capability(std::string_view& text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || text[0] == '0' || value < 10 || value > 999) return std::nullopt;
  text.remove_prefix(end - text.data());
  return value;
}

// CUDA 13 renamed 10.1 to 11.0; it is not of 10.0's family.
int renamed(int capability) { return capability == 101 ? 110 : capability; }

constexpr int kTegraOrin = 87;

}  // namespace

std::string capability_text(int capability) {
  return concat(capability / 10, '.', capability % 10);
}

std::string version_text(uint32_t version) {
  return concat(version / 1000, '.', version % 1000 / 10);
}

uint32_t driver_for_ptx(uint32_t ptx_version) {
  const bool skipped_a_number = ptx_version >= 8060 && ptx_version < 9000;
  return ptx_version + 4000 + (skipped_a_number ? 10 : 0);
}

std::optional<Target> Target::parse(std::string_view name) {
  Target target;
  target.ptx = name.starts_with("compute_");
  if (!target.ptx && !name.starts_with("sm_")) return std::nullopt;
  name.remove_prefix(name.find('_') + 1);
  const auto capability = take_capability(name);
  if (!capability) return std::nullopt;
  target.capability = *capability;
  if (name == "a") {
    target.scope = Scope::exact;
  } else if (name == "f") {
    target.scope = Scope::family;
  } else if (!name.empty()) {
    return std::nullopt;
  }
  return target;
}

std::string Target::name() const {
  const char* suffix = scope == Scope::exact ? "a" : scope == Scope::family ? "f" : "";
  return (ptx ? "compute_" : "sm_") + std::to_string(capability) + suffix;
}

bool Target::runs_on(int device) const {
  if (ptx && scope == Scope::plain) return renamed(device) >= renamed(capability);
  if (scope == Scope::exact || device == kTegraOrin || capability == kTegraOrin) {
    return renamed(device) == renamed(capability);
  }
  return renamed(device) / 10 == renamed(capability) / 10 && renamed(device) >= renamed(capability);
}

std::string Target::reach() const {
  const std::string first = capability_text(capability);
  if (ptx && scope == Scope::plain) return first + " and newer";
  if (scope == Scope::exact || capability == kTegraOrin) return first + " only";
  return concat(first, " and later ", capability / 10, ".x",
                capability < kTegraOrin && capability >= 80 ? " but 8.7" : "");
}

int Target::rank() const {
  const int specific = static_cast<int>(Scope::exact) - static_cast<int>(scope);
  const int age = 1000 - renamed(capability);
  return ptx ? 10000 + 3 * age + specific : 1000 * specific + age;
}

uint32_t Target::first_toolkit() const {
  if (capability == 110) return 13000;
  if (capability == 103 || capability == 121 || scope == Scope::family) return 12090;
  if (capability == 100 || capability == 101 || capability == 120) return 12080;
  return capability == 90 ? 12000 : 0;
}

std::optional<TargetRule> TargetRule::parse(std::string_view text) {
  TargetRule rule;
  if (text == "*") return rule;
  if (text.starts_with(">=")) {
    text.remove_prefix(2);
    const auto floor = take_capability(text);
    if (!floor || !text.empty()) return std::nullopt;
    rule.floor = *floor;
    return rule;
  }
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    const auto target = Target::parse(text.substr(start, end - start));
    if (!target) return std::nullopt;
    rule.names.push_back(*target);
    start = end + 1;
  }
  return rule;
}

std::string TargetRule::text() const {
  if (names.empty()) return floor == 0 ? "*" : concat(">=", floor);
  std::string text;
  for (const Target& target : names) text += (text.empty() ? "" : ",") + target.name();
  return text;
}

bool TargetRule::allows(const Target& target) const {
  if (names.empty()) return target.capability >= floor;
  return std::ranges::find(names, target) != names.end();
}

bool TargetRule::meant_for(int device) const {
  if (names.empty()) return device >= floor;
  return std::ranges::any_of(names, [&](const Target& target) { return target.runs_on(device); });
}

}  // namespace cubinet
