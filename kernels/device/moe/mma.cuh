// The instructions with which a warp streams weights through its registers, on any GPU from 8.0.
#pragma once

#include "slab.cuh"

namespace cubinet::kernels::experts {

template <Element Wide>
__device__ void mma(Fragment& sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define CUBINET_MMA(types)                                                   \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (Wide == Element::fp16) {
    CUBINET_MMA("f16.f16");
  } else {
    CUBINET_MMA("bf16.bf16");
  }
#undef CUBINET_MMA
}

// For weights that are read once. The compiler would move a read-only load (.nc) across barriers.
template <int Words>
__device__ Packed<Words> load_past_l1(const void* address) {
  Packed<Words> loaded;
  if constexpr (Words == 2) {
    asm volatile("ld.global.L1::no_allocate.L2::128B.v2.u32 {%0, %1}, [%2];"
                 : "=r"(loaded.word[0]), "=r"(loaded.word[1])
                 : "l"(address));
  } else {
    asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(loaded.word[0]), "=r"(loaded.word[1]), "=r"(loaded.word[2]),
                   "=r"(loaded.word[3])
                 : "l"(address));
  }
  return loaded;
}

}  // namespace cubinet::kernels::experts
