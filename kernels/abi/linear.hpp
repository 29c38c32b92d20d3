// The arguments of the GEMM of a few BF16 tokens and FP8 weights. Strides count elements.
#pragma once

#include "element.hpp"

namespace cubinet::kernels {

inline constexpr int kLinearRows = 16;   // of the weights, in a block
inline constexpr int kLinearTokens = 8;  // in a group

// Each array has fewer than 2^32 elements.
struct Linear {
  const uint16_t* x;
  const char* weights;
  const float* scales;  // packed
  uint32_t x_stride;
  uint32_t weights_stride;
  uint32_t tokens;
  uint32_t steps;  // of kScaleBlock columns
  const uint16_t* bias;
  uint16_t* out;
  uint32_t out_stride;
};

}  // namespace cubinet::kernels
