#pragma once

#include "build/binary/binary.hpp"
#include "common/system/files.hpp"

namespace cubinet {

// If Triton's metadata lies beside a cubin or PTX file, adds what a launch needs to its kernel, and
// returns the variant's parameters. Warns, and changes nothing, if cubinet cannot launch it.
std::optional<std::vector<Param>> describe_triton_kernel(const fs::path& file, Binary& binary);

}  // namespace cubinet
