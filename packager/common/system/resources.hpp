#pragma once

#include <cstdint>

#include "common/system/files.hpp"

namespace cubinet {

// What this process may use, within its affinity mask and every cgroup above it.
// `root` is where /proc and /sys are found.
unsigned available_cores(const fs::path& root = "/");
uint64_t available_memory(const fs::path& root = "/");

}  // namespace cubinet
