#include <fmt/ranges.h>

#include "build/pipeline/sharing.hpp"

namespace cubinet {

void SharedGlobals::add(const Unit& unit, const Artifact& artifact) {
  for (const Global& global : artifact.globals) {
    Users& users =
        users_[{unit.kernel->source.lexically_normal(), unit.recipe.target, global.name}];
    users.kernels.insert(unit.kernel->label());
    users.written |= global.written;
  }
}

std::set<std::string> SharedGlobals::warnings() const {
  std::set<std::string> texts;
  for (const auto& [key, users] : users_) {
    if (users.kernels.size() < 2 || !users.written) continue;
    const auto& [source, target, name] = key;
    texts.insert(fmt::format(
        "the kernels '{}' use the variable {} of {}, but each has its own copy. If they "
        "are to share it, give their entries one `module`.",
        fmt::join(users.kernels, "', '"), demangled(name), source.string()));
  }
  return texts;
}

}  // namespace cubinet
