// Reads what the archives say of a GEMM's variants.
#pragma once

#include <cubinet.hpp>

#include "ops/plan.hpp"

namespace cubinet::ops {

const char* kernel_for(const Shape& shape);

// The variants that may serve a shape. Those that cannot be launched are left out, with a
// warning.
std::vector<Tiling> read_tilings(const Set& set, int device, const Shape& shape);

}  // namespace cubinet::ops
