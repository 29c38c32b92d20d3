// Tiles in shared memory have 128-byte rows, whose 16-byte chunks are swizzled as TMA does it.
#pragma once

#include "../../abi/gemm.hpp"
#include "../common/thread.cuh"

namespace cubinet::kernels {

// A tensor-core instruction takes this much of a step.
inline constexpr int kSliceBytes = 32;
inline constexpr int kSlices = kStepBytes / kSliceBytes;

__device__ inline uint32_t swizzled(int row, int chunk) {
  return row * kStepBytes + (chunk ^ (row % 8)) * 16;
}

__device__ inline void copy_async(float* destination, const float* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(destination)),
               "l"(source)
               : "memory");
}

__device__ inline void await_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

}  // namespace cubinet::kernels
