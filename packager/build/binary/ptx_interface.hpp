#pragma once

#include <string_view>

#include "build/binary/binary.hpp"
#include "build/binary/ptx.hpp"

namespace cubinet {

// The target, and each kernel's symbol and arguments, read with no compiler. Registers and static
// shared memory are not known until the driver compiles it. Throws if it is not a whole module.
Binary describe_ptx(std::string_view text);

// Sets the kernel's `argument_flags` to what its code shows and its `argument_types` do not.
void add_argument_flags(Compiled& kernel, const PtxModule& module);

}  // namespace cubinet
