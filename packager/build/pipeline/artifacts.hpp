// Compiled artifacts in the store. `inputs` is a compiler's key for all but the instance.
#pragma once

#include "build/compilers/recipe.hpp"
#include "common/cache/store.hpp"

namespace cubinet {

std::optional<Artifact> find_artifact(const Store& store, const Digest& inputs,
                                      const Instance& instance);
void add_artifact(const Store& store, const Digest& inputs, const Instance& instance,
                  const Artifact& artifact);

}  // namespace cubinet
