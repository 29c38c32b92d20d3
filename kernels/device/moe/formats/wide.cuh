// BF16 and FP16 weights, which are operands already.
#pragma once

#include "kind.cuh"

namespace cubinet::kernels::experts {

template <ExpertFormat Format>
struct WideWeights : Traits<Format>, NoRowScales {
  static constexpr int adjacent = 8;

  // `chunks` are the lane's part of one step of a row, and `part` counts its runs of 32 columns.
  __device__ static void widen(const Packed<4> (&chunks)[2], int part, uint32_t (&pairs)[4]) {
#pragma unroll
    for (int p = 0; p < 4; ++p) pairs[p] = chunks[part].word[p];
  }
};

template <>
struct Kind<ExpertFormat::bf16> : WideWeights<ExpertFormat::bf16> {};

template <>
struct Kind<ExpertFormat::fp16> : WideWeights<ExpertFormat::fp16> {};

}  // namespace cubinet::kernels::experts
