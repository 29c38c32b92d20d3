// Reads what the loader needs from a cubin. NVIDIA does not document this format; the constants
// here were observed in CUDA 12 and 13.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "build/binary/binary.hpp"

namespace cubinet {

// A Compiled for each kernel, with its symbol, arguments, registers, stack and static shared
// memory. Throws if the bytes are not a whole cubin.
std::vector<Compiled> read_cubin(std::string_view bytes);

// The same, with the target, toolkit and profile, for a cubin of unknown origin. Throws if it
// cannot be loaded as it is.
Binary describe_cubin(std::string_view bytes);

}  // namespace cubinet
