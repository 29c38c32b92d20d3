// How the Hopper kernel's rows become E4M3. x has one scale for each token, and the activations one
// for each 128 columns. Scales are powers of two, held as BF16: E4M3 is a floating-point type, so
// that costs it one step of its range and none of its precision.
#pragma once

#include <cuda_fp8.h>

#include <cmath>
#include <cstdint>

namespace cubinet::kernels::experts {

struct RowScale {
  __device__ explicit RowScale(float largest) {
    // The ratio of any two scales, times a sum of products, must fit in FP32.
    constexpr int kRange = 45;
    constexpr float kLargestFp8 = 448.0F;
    const int needed = (__float_as_uint(largest * (1 / kLargestFp8)) + 0x7fffff) >> 23;
    const int exponent = min(max(needed, 127 - kRange), 127 + kRange);
    bits = exponent << 7;
    factor = needed > exponent ? NAN : __int_as_float((254 - exponent) << 23);
  }

  uint16_t bits;
  float factor;  // that brings the values into range
};

__device__ inline uint16_t to_fp8_pair(float low, float high) {
  return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E4M3);
}

}  // namespace cubinet::kernels::experts
