#pragma once

#include <string>

#include "common/system/files.hpp"

namespace cubinet {

// A digest, in hex, of what the build.ninja in a folder builds from, whatever the machine's paths:
// its rules and flags, its sources, and the headers that lie beside those.
std::string ninja_inputs(const fs::path& folder);

}  // namespace cubinet
