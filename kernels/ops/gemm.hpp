#pragma once

#include "ops/queue.hpp"

namespace cubinet::ops {

void gemm(const Queue& queue, const cubinet_gemm_args& args);
cubinet_plan describe_plan(const Queue& queue, const cubinet_gemm_args& args);

}  // namespace cubinet::ops
