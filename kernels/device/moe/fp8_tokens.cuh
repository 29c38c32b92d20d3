// Reads tokens that arrive as E4M3.
#pragma once

#include "../../abi/moe.hpp"

namespace cubinet::kernels {

__device__ inline float scale_of(const Fp8Tokens& x, int64_t token, int column) {
  const int64_t index = token * x.scale_row_stride + column / kScaleBlock * x.scale_block_stride;
  if (x.scale_type == Element::fp32) return static_cast<const float*>(x.scales)[index];
  const uint32_t byte = static_cast<const uint8_t*>(x.scales)[index];
  // At both ends, the first bit of the fraction is set: 0 stands for 2^-127, and 255 for NaN.
  return __uint_as_float(byte << 23 | (byte == 0 || byte == 255 ? 1 << 22 : 0));
}

}  // namespace cubinet::kernels
