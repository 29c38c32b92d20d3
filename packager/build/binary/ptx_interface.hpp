#pragma once

#include <string_view>

#include "build/binary/binary.hpp"

namespace cubinet {

// The target, and each kernel's symbol and arguments, read with no compiler. Registers and static
// shared memory are not known until the driver compiles it. Throws if it is not a whole module.
Binary describe_ptx(std::string_view text);

}  // namespace cubinet
