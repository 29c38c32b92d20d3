// The scales of a GEMM's operands: their types, and the strides that each way of scaling implies.
#pragma once

#include "ops/problem/shape.hpp"

namespace cubinet::ops {

// Checks how the operands are scaled. True unless that is as the format has it, with B's packed.
bool has_other_scales(const cubinet_gemm_args& args, const Shape& shape);

void read_scales(const cubinet_gemm_args& args, const Shape& shape, kernels::GemmProblem& problem);

}  // namespace cubinet::ops
