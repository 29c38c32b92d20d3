#pragma once

#include <cstdint>

namespace cubinet::kernels {

// CUDA has a type named int4.
enum class Element : int32_t {
  bf16 = 1,
  fp16,
  fp8,
  fp32,
  int32,
  int64,
  mxfp4,
  grouped_int4,
  ue8m0,
  nvfp4,
  mxfp8
};

// The side of the blocks that share an FP8 scale.
inline constexpr int kScaleBlock = 128;

}  // namespace cubinet::kernels
