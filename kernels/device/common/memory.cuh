#pragma once

#include "numeric.cuh"

namespace cubinet::kernels {

// For weights: it bypasses L1. Unlike a read-only load, it is not moved past a barrier.
__device__ inline Packed<4> load_once(const void* address) {
  Packed<4> loaded;
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(loaded.word[0]), "=r"(loaded.word[1]), "=r"(loaded.word[2]),
                 "=r"(loaded.word[3])
               : "l"(address));
  return loaded;
}

}  // namespace cubinet::kernels
