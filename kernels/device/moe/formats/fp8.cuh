// E4M3 weights as the checkpoint has them, with scales for each block, row or tensor.
#pragma once

#include "e4m3.cuh"
#include "kind.cuh"

namespace cubinet::kernels::experts {

template <ExpertFormat Format>
struct Fp8 : Traits<Format> {
  using Traits<Format>::block;
  // One instruction takes columns from all lanes of a quad, which must lie in one block.
  static constexpr int adjacent = block < 64 ? 8 : 16;

  __device__ static int blocks_along_k(const ExpertMatrix& matrix) {
    return block == Traits<Format>::step ? matrix.steps : ceil_div(matrix.k, block);
  }

  // Where the scales of one tile of a slab start. Every quad gets the same answer.
  __device__ static int block_scales_at(const ExpertMatrix& matrix, int expert, int slab, int tile,
                                        int quad = 0) {
    const int down = row_of(matrix, slab, quad, 2 * tile) / block;
    return (expert * ceil_div(matrix.n, block) + down) * blocks_along_k(matrix);
  }

  // Loading a scale and using it are apart, so that a kernel need not wait for it in between.
  __device__ static uint32_t scale_bits(const ExpertMatrix& matrix, int64_t index) {
    if (matrix.byte_scales) return static_cast<const uint8_t*>(matrix.scales)[index];
    return static_cast<const uint32_t*>(matrix.scales)[index];
  }
  __device__ static int scale_shift(const ExpertMatrix& matrix) {
    return matrix.byte_scales ? 23 : 0;
  }

  __device__ static bool has_row_scales(const ExpertMatrix& matrix) {
    return Traits<Format>::step_blocks == 1 && matrix.scaling != Scaling::blocks;
  }

  __device__ static void load_row_scales(float (&scales)[4], const ExpertMatrix& matrix, int expert,
                                         int slab) {
    if (!has_row_scales(matrix)) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int64_t of_row = expert * matrix.expert_scales + row_of(matrix, slab, quad(), i);
      const int of_projection = matrix.scaling == Scaling::tensor ? expert : 2 * expert + i / 2;
      scales[i] = scale_at(matrix, matrix.scaling == Scaling::rows ? of_row : of_projection);
    }
  }

  __device__ static void widen(const Packed<4> (&chunks)[2], int part, uint32_t (&pairs)[4]) {
    const uint32_t* words = chunks[part / 2].word + part % 2 * 2;
#pragma unroll
    for (int p = 0; p < 4; ++p) pairs[p] = e4m3_pair(words[p / 2], p % 2);
  }

 private:
  __device__ static float scale_at(const ExpertMatrix& matrix, int64_t index) {
    return __uint_as_float(scale_bits(matrix, index) << scale_shift(matrix));
  }
};

template <>
struct Kind<ExpertFormat::fp8> : Fp8<ExpertFormat::fp8> {};

template <>
struct Kind<ExpertFormat::fp8_block64> : Fp8<ExpertFormat::fp8_block64> {};

template <>
struct Kind<ExpertFormat::fp8_block32> : Fp8<ExpertFormat::fp8_block32> {};

}  // namespace cubinet::kernels::experts
