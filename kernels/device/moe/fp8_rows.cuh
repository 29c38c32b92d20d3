// How sorted rows become E4M3. x has one scale for each token, and the activations one for each
// 128 columns. Scales are held as BF16.
#pragma once

#include <cuda_fp8.h>

#include <cmath>
#include <cstdint>

namespace cubinet::kernels::experts {

// The nearest scale makes the largest value almost exact, which matters where that is an outlier.
// A power of two, which the kernel for MXFP4 needs, rounds it like any other.
struct RowScale {
  __device__ RowScale(float largest, bool power_of_two) {
    // The ratio of any two scales, times a sum of products, must fit in FP32.
    constexpr uint32_t kLeast = (127 - 45) << 7;
    constexpr uint32_t kMost = (127 + 45) << 7;
    constexpr float kLargestFp8 = 448.0F;
    const uint32_t exact = __float_as_uint(largest * (1 / kLargestFp8));
    const uint32_t needed = power_of_two ? (exact + 0x7fffff) >> 23 << 7 : (exact + 0x8000) >> 16;
    bits = min(max(needed, kLeast), kMost);
    factor = needed > kMost ? NAN : __fdividef(1, __uint_as_float(uint32_t{bits} << 16));
  }

  uint16_t bits;
  float factor;  // that brings the values into range
};

__device__ inline uint16_t to_fp8_pair(float low, float high) {
  return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E4M3);
}

}  // namespace cubinet::kernels::experts
