#pragma once

#include <string>

#include "common/cache/store.hpp"

namespace cubinet {

// The model of the first GPU that a command would see, such as "NVIDIA H200", or empty if there is
// none. The first call may fork, so make it before this process starts a thread or the driver.
const std::string& gpu_model();

// Likewise its compute capability, such as "9.0". `store` keeps that of each model.
std::string compute_capability(const Store& store);

}  // namespace cubinet
