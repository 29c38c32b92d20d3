#pragma once

#include "../../common/thread.cuh"
#include "config.hpp"

namespace cubinet::kernels::blackwell {

template <typename Config>
__global__ void __launch_bounds__(Config::threads, 1)
    gemm(const __grid_constant__ typename Config::Params params) {
  extern __shared__ __align__(1024) char memory[];
  // Not left to CUTLASS, which would read the table of groups before its own wait.
  await_and_launch_dependents();
  typename Config::Kernel{}(params, memory);
}

}  // namespace cubinet::kernels::blackwell

// For the manifest's expressions.
using namespace cubinet::kernels::blackwell;
using enum cubinet::kernels::Element;
