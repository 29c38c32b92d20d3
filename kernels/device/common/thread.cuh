// Where a thread stands in its warp, and its grid in the stream.
#pragma once

#include <cstdint>

namespace cubinet::kernels {

inline constexpr unsigned kWholeWarp = 0xffffffff;

__device__ inline int lane() { return static_cast<int>(threadIdx.x % 32); }

// Also tells the compiler that a value is the same across the warp.
__device__ inline int from_lane(int value, int source = 0) {
  return __shfl_sync(kWholeWarp, value, source);
}

__device__ inline int warp_in_block() { return from_lane(static_cast<int>(threadIdx.x / 32)); }

__device__ inline int inclusive_sum(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int other = __shfl_up_sync(kWholeWarp, value, distance);
    if (lane() >= distance) value += other;
  }
  return value;
}

// Of an 8x8 matrix of 16-bit values, in which each quad of lanes holds a row.
__device__ inline uint32_t transposed(uint32_t pair) {
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

template <typename T>
__host__ __device__ constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// A kernel may start while its predecessor in the stream still runs, and must await it before
// using its results.
__device__ inline void await_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Both halves of a programmatic dependent launch. The successor starts only after the wait, so it
// knows that all kernels before this one are done.
__device__ inline void await_and_launch_dependents() {
  await_predecessor();
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace cubinet::kernels
