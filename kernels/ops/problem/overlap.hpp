#pragma once

#include "ops/problem/arguments.hpp"

namespace cubinet::ops {

// Refuses a GEMM whose result shares a byte with A, B, the bias or the saved rows. Columns of one
// array that only lie side by side are fine.
void refuse_overlap(const Operands& operands);

}  // namespace cubinet::ops
