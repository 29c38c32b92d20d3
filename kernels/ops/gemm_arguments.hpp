// From a caller's GEMM to a checked one, with every default filled in.
#pragma once

#include <cubinet_ops.h>

#include "ops/card.hpp"
#include "ops/plan.hpp"

namespace cubinet::ops {

struct GemmOperands {
  kernels::GemmProblem problem;
  Tensor a;
  Tensor b;
  Tensor d;
  void* workspace;
  size_t workspace_size;

  kernels::PlainGemm plain() const;
};

// Checks the sizes alone, and leaves the device's fields unset.
Shape shape_of(const cubinet_gemm_args& args);

GemmOperands operands_of(const cubinet_gemm_args& args, const Shape& shape);

}  // namespace cubinet::ops
