#pragma once

#include <vector>

#include "load/kernel.hpp"

namespace cubinet {

// Tries to load each kernel, in storage order. Other threads decompress the next few blocks while
// the driver works on this one, and end before the call returns. Failures stay with the kernels.
void load_reading_ahead(const std::vector<cubinet_kernel*>& kernels);

}  // namespace cubinet
