// The factors by which the mainloop scales each step of FP8 products.
#pragma once

#include "config.cuh"

namespace cubinet::kernels::experts {

// Turns the words that the producers copy for a slab's two tiles into their scales. Every kind of
// scale takes the same instructions, since a branch would delay the products.
template <typename Kind>
class BlockScales {
 public:
  __device__ BlockScales(const ExpertMatrix& matrix, int expert, int slab) {
    if (matrix.scaling != Scaling::blocks) {
      selectors_ = 0x76547654;
    } else if (matrix.byte_scales) {
      selectors_ = 0x44404440 + Kind::block_scales_at(matrix, expert, slab, 0) % 4 +
                   (Kind::block_scales_at(matrix, expert, slab, 1) % 4 << 16);
      shift_ = 23;
    }
  }

  __device__ float2 next(uint2 words) {
    constexpr uint32_t kOne = 0x3f800000;
    const float2 scales{__uint_as_float(permute(words.x, kOne, selectors_) << shift_),
                        __uint_as_float(permute(words.y, kOne, selectors_ >> 16) << shift_)};
    if (shift_ != 0) selectors_ = (selectors_ + 0x00010001) & 0x44434443;
    return scales;
  }

 private:
  uint32_t selectors_ = 0x32103210;  // of a word's bytes, for each tile
  int shift_ = 0;
};

// A step's factors in the second GEMM, where both tiles have the same scale. Only the upper half of
// that is multiplied by a token's scale, so one BF16 product serves two tokens. The factors are
// then off by about 0.2%, which is a tenth of what E4M3 loses of each value.
template <int Count>
class StepFactors {
 public:
  __device__ void set(const uint32_t (&of_tokens)[Count], float of_weights) {
    weights_ = __float_as_uint(of_weights);
    const uint32_t upper = permute(weights_, weights_, 0x3232);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      asm volatile("mul.rn.bf16x2 %0, %1, %2;" : "=r"(uppers_[i]) : "r"(of_tokens[i]), "r"(upper));
      if (i >= kHeld) continue;
      held_[i] = widened(i, 0);
      asm volatile("" : "+f"(held_[i].x), "+f"(held_[i].y));
    }
  }

  __device__ float2 of(int fragment, int tile) const {
    return fragment < kHeld ? held_[fragment] : widened(fragment, tile);
  }

 private:
  // As many as the registers allow are made ready while the products are under way.
  static constexpr int kHeld = Count < 16 ? Count : 10;

  // In two ways, or the compiler would keep the first tile's for the second.
  __device__ float2 widened(int i, int tile) const {
    const auto half = [&](int one_way, int other_way) {
      return __uint_as_float(tile == 0 ? permute(uppers_[i], weights_, one_way)
                                       : permute(weights_, uppers_[i], other_way));
    };
    return {half(0x1054, 0x5410), half(0x3254, 0x7610)};
  }

  uint32_t weights_;
  uint32_t uppers_[Count];
  float2 held_[kHeld];
};

}  // namespace cubinet::kernels::experts
