// E4M3 weights as the checkpoint has them, with scales for each block, row or tensor.
#pragma once

#include "kind.cuh"

namespace cubinet::kernels::experts {

// Where the scales of one tile of a slab start. There is one for each step.
__device__ inline int block_scales_at(const ExpertMatrix& matrix, int expert, int slab, int tile) {
  const int block = row_of(matrix, slab, 0, 2 * tile) / kScaleBlock;
  return (expert * ceil_div(matrix.n, kScaleBlock) + block) * matrix.steps;
}

template <>
struct Kind<ExpertFormat::fp8> : Traits<ExpertFormat::fp8> {
  static constexpr int adjacent = 16;

  __device__ static float scale_at(const ExpertMatrix& matrix, int64_t index) {
    if (matrix.byte_scales) return from_ue8m0(static_cast<const uint8_t*>(matrix.scales)[index]);
    return static_cast<const float*>(matrix.scales)[index];
  }

  __device__ static bool has_row_scales(const ExpertMatrix& matrix) {
    return matrix.scaling != Scaling::blocks;
  }

  __device__ static void load_row_scales(float (&scales)[4], const ExpertMatrix& matrix, int expert,
                                         int slab) {
    if (!has_row_scales(matrix)) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      scales[i] =
          scale_at(matrix, matrix.scaling == Scaling::rows ? row_among_all(matrix, expert, slab, i)
                                                           : expert);
    }
  }

  __device__ static void widen(const Packed<4> (&chunks)[2], int part, uint32_t (&pairs)[4]) {
    const uint32_t* words = chunks[part / 2].word + part % 2 * 2;
#pragma unroll
    for (int p = 0; p < 4; ++p)
      pairs[p] = permute(words[p / 2], 0, p % 2 == 0 ? 0x9180 : 0xb3a2) << 4 & 0x87f087f0;
  }

 private:
  __device__ static float from_ue8m0(uint32_t byte) { return __uint_as_float(byte << 23); }
};

}  // namespace cubinet::kernels::experts
