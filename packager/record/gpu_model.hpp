#pragma once

#include <string>

namespace cubinet {

// The model of the first GPU that a command would see, such as "NVIDIA H200", or empty if there is
// none. The first call may fork, so make it before this process starts a thread or the driver.
const std::string& gpu_model();

}  // namespace cubinet
