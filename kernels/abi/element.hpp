#pragma once

#include <cstdint>

namespace cubinet::kernels {

enum class Element : int32_t { bf16 = 1, fp16, fp8, fp32, int32, int64 };

// The side of the blocks that share an FP8 scale.
inline constexpr int kScaleBlock = 128;

}  // namespace cubinet::kernels
