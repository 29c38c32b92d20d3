#include <fmt/ranges.h>

#include "build/pipeline/sharing.hpp"
#include "common/system/failure.hpp"

namespace cubinet {

void SharedGlobals::add(const Unit& unit, const Artifact& artifact) {
  for (const Global& global : artifact.globals) {
    Users& users =
        users_[{unit.kernel->source.lexically_normal(), unit.recipe.target, global.name}];
    users.kernels.insert(unit.kernel->label());
    if (unit.kernel->module.empty()) users.without_module.insert(unit.kernel->label());
    users.access = std::max(users.access, global.access);
  }
}

void SharedGlobals::check() const {
  std::set<std::string> doubts;
  std::set<std::string> faults;
  for (const auto& [key, users] : users_) {
    if (users.kernels.size() < 2 || users.without_module.empty() || users.access == Access::read)
      continue;
    const auto& [source, target, name] = key;
    const bool is_fault = users.access == Access::written && users.without_module.size() > 1;
    (is_fault ? faults : doubts)
        .insert(fmt::format(
            "the kernels '{}' use the variable {} of {}, but each would get its own copy. Give "
            "their entries one `module` to share it, or each its own to keep them apart.",
            fmt::join(users.kernels, "', '"), demangled(name), source.string()));
  }
  for (const std::string& doubt : doubts) warn(doubt);
  if (!faults.empty()) stop("{}", fmt::join(faults, "\n"));
}

}  // namespace cubinet
