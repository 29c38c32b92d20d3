// FP8 GEMMs whose A is still BF16, as a linear layer gets it.
#pragma once

#include "ops/gemm/planner.hpp"

namespace cubinet::ops {

// Whether the functions below apply. It throws if `a_type` is not allowed.
bool is_linear(const cubinet_gemm_args& args);

void linear(Planner& planner, const Queue& queue, const cubinet_gemm_args& args);
size_t linear_workspace(Planner& planner, const Queue& queue, const cubinet_gemm_args& args);
// The plan of the GEMM that follows the quantising, which has only the rest of the workspace.
cubinet_plan describe_linear_plan(Planner& planner, const Queue& queue,
                                  const cubinet_gemm_args& args);

}  // namespace cubinet::ops
