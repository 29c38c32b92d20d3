// Warp matrix instructions: 16 rows by 8 columns, over 32 bytes of K.
#pragma once

#include "../output.cuh"
#include "../shared_tile.cuh"

namespace cubinet::kernels::portable {

// Four 8x8 matrices of 16-bit elements. Each lane names one 16-byte chunk of a swizzled tile.
__device__ inline void load_matrices(uint32_t (&words)[4], uint32_t tile, int row, int chunk) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(tile + swizzled(row, chunk))
               : "memory");
}

// One slice of the 16 rows at `rows`: an A operand, or two B operands.
__device__ inline void load_a(uint32_t (&words)[4], uint32_t rows, int slice) {
  load_matrices(words, rows, lane() % 16, 2 * slice + lane() / 16);
}
__device__ inline void load_b(uint32_t (&words)[4], uint32_t rows, int slice) {
  load_matrices(words, rows, lane() / 16 * 8 + lane() % 8, 2 * slice + lane() / 8 % 2);
}

#define CUBINET_MMA(types)                                           \
  asm("mma.sync.aligned." types                                      \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, " \
      "%3};"                                                         \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

#if __CUDA_ARCH__ >= 890
inline constexpr bool kHasFp8 = true;
#else
inline constexpr bool kHasFp8 = false;
#endif

// FP8 products come out this much too small.
inline constexpr float kFp8Factor = kHasFp8 ? 1.0F : 65536.0F;

// Bytes 1 and 3, as two FP16 values that are exactly 256 times smaller. NaN stays NaN.
__device__ inline uint32_t widen_fp8(uint32_t word) {
  const uint32_t magnitudes = word & 0x7f007f00;
  const uint32_t nans = (magnitudes + 0x01000100) & 0x80008000;
  return (word & 0x80008000) | (magnitudes | nans) >> 1;
}

template <Element Type>
__device__ void mma(Fragment& sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if constexpr (Type == Element::bf16) {
    CUBINET_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else if constexpr (Type == Element::fp16) {
    CUBINET_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  } else if constexpr (kHasFp8) {
    CUBINET_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32");
  } else {
    // This reorders K, in A and B alike.
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t upper = a[2 * half];
      const uint32_t lower = a[2 * half + 1];
      const uint32_t b = half == 0 ? b0 : b1;
      const uint32_t wide[] = {widen_fp8(upper << 8), widen_fp8(lower << 8), widen_fp8(upper),
                               widen_fp8(lower)};
      mma<Element::fp16>(sums, wide, widen_fp8(b << 8), widen_fp8(b));
    }
  }
}

}  // namespace cubinet::kernels::portable
