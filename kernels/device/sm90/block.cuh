// How a warp-specialised block divides its shared memory and its registers.
#pragma once

#include "../common/thread.cuh"

namespace cubinet::kernels::hopper {

// Where the block's dynamic shared memory starts, aligned for swizzled tiles. A shuffle hides it
// from the compiler, which would otherwise work it out again at every step.
__device__ inline uint32_t dynamic_shared_address() {
  extern __shared__ __align__(1024) char memory[];
  return from_lane(shared_address(memory));
}

// A whole warpgroup calls one of these, and then has `Count` registers for each thread.
template <int Count>
__device__ void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
__device__ void acquire_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace cubinet::kernels::hopper
