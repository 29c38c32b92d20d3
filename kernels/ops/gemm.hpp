#pragma once

#include "ops/queue.hpp"

namespace cubinet::ops {

// What the kernel just before a GEMM may have written. To say `only_a` is to promise that it is one
// of this library's, and lets the GEMM fetch B before it ends.
enum class Fresh : uint8_t { anything, only_a };

void gemm(const Queue& queue, const cubinet_gemm_args& args, Fresh fresh = Fresh::anything);
void gemm_by(const Plan& plan, const Queue& queue, const cubinet_gemm_args& args);
size_t gemm_workspace(const Queue& queue, const cubinet_gemm_args& args);
cubinet_plan describe_plan(const Queue& queue, const cubinet_gemm_args& args);

}  // namespace cubinet::ops
