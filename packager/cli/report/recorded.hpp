#pragma once

#include <nlohmann/json.hpp>

#include "format/archive.hpp"

namespace cubinet {

// One object for each part of a recording: `jit`, `variable`, `gpu`, `requires` (versions by name),
// `made_with` (the same as text), `entries`, `size`, `packed`, and `kernels`, which has a row for
// each `kind` and `kernel`, with its number of `entries`, their `size` and their `packed` size.
nlohmann::ordered_json summarise_parts(const Archive& archive);

}  // namespace cubinet
