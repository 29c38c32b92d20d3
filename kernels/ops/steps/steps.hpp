// The operators around a MoE layer's GEMMs.
#pragma once

#include "abi/moe.hpp"
#include "ops/core/queue.hpp"

namespace cubinet::ops {

// A warp holds one token's choices, a lane for each.
inline constexpr int64_t kMaxTopK = 32;

// With `quantized`, those tokens take the place of x, and the rows' scales must be column-major.
void permute(const Queue& queue, const cubinet_permute_args& args,
             const kernels::Fp8Tokens* quantized = nullptr);
void combine(const Queue& queue, const cubinet_combine_args& args);
void combine(const Queue& queue, Element type, const kernels::Combine& combine);

void move_fp8(const Queue& queue, Element wide, const kernels::MoveFp8& move);

// With `row_limit`, which is on the device, later rows are left alone.
void quantize(const Queue& queue, const cubinet_quantize_args& args,
              const int32_t* row_limit = nullptr);

}  // namespace cubinet::ops
