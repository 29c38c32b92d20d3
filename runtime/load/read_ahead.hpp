#pragma once

#include <span>

#include "load/kernel.hpp"

namespace cubinet {

// Decompresses the blocks of the first kernels side by side, as many as an archive keeps, and
// returns how many kernels that covers: at least one, if there are any. No thread outlives the
// call. Damage is left for the load itself to find and report.
size_t read_ahead(std::span<cubinet_kernel* const> kernels);

}  // namespace cubinet
