// A lane's four rows of a slab: where they are in the matrix, and their scales and biases.
#pragma once

#include "../../abi/experts.hpp"
#include "../common/numeric.cuh"
#include "../common/thread.cuh"

namespace cubinet::kernels::experts {

// A format's traits, as constants that device code can use.
template <ExpertFormat Format>
struct Kind {
  static constexpr Element weights = traits_of(Format).weights;
  static constexpr Element rows = traits_of(Format).rows;
  static constexpr Element wide = traits_of(Format).wide;
  static constexpr int step = traits_of(Format).step;
  static constexpr bool packed = traits_of(Format).packed();
  static constexpr bool fp8_rows = rows == Element::fp8;
};

// A lane's results for 8 tokens in one tile: two tokens of the upper row, then of the lower.
using Fragment = float[4];

__device__ inline int quad() { return lane() / 4; }
__device__ inline int in_quad() { return lane() % 4; }

// `index` counts a lane's rows: the tile times two, plus the half.
__device__ inline int row_of(const ExpertMatrix& matrix, int slab, int quad, int index) {
  const SlabOrder& order = matrix.order;
  return slab * order.slab + quad * order.quad + index / 2 * order.tile + index % 2 * order.half;
}

// The first of the two or four neighbouring results that a lane has for each token.
__device__ inline int column_of(const ExpertMatrix& matrix, int slab) {
  return (slab * kSlabRows + 4 * quad()) >> matrix.gated;
}

__device__ inline const char* packed_slab(const ExpertMatrix& matrix, int expert, int slab) {
  return matrix.values + expert * matrix.expert_bytes + int64_t{slab} * matrix.packing.slab_bytes;
}

// The address of its first run.
__device__ inline const char* block_of(const ExpertMatrix& matrix, int expert, int slab, int step) {
  return packed_slab(matrix, expert, slab) +
         (step * matrix.packing.block_bytes - matrix.packing.scales_at);
}

__device__ inline const float4* packed_row_scales(const ExpertMatrix& matrix, int expert,
                                                  int slab) {
  return reinterpret_cast<const float4*>(packed_slab(matrix, expert, matrix.slabs)) + 8 * slab +
         quad();
}

__device__ inline float from_ue8m0(uint32_t byte) { return __uint_as_float(byte << 23); }

__device__ inline float fp8_scale(const ExpertMatrix& matrix, int64_t index) {
  if (matrix.byte_scales) return from_ue8m0(static_cast<const uint8_t*>(matrix.scales)[index]);
  return static_cast<const float*>(matrix.scales)[index];
}

// Where the scales of one tile of a slab start. There is one for each step.
__device__ inline int block_scales_at(const ExpertMatrix& matrix, int expert, int slab, int tile) {
  const int block = row_of(matrix, slab, 0, 2 * tile) / kScaleBlock;
  return (expert * ceil_div(matrix.n, kScaleBlock) + block) * matrix.steps;
}

// INT4 without zero points is widened to BF16 values that are 2^this times too small.
inline constexpr int kInt4Shift = 31;

// What turns the sums of a lane's rows into results.
template <ExpertFormat Format>
struct RowTerms {
  using Kind = experts::Kind<Format>;

  __device__ static bool has_scales(const ExpertMatrix& matrix) {
    return Kind::weights == Element::mxfp4 || Format == ExpertFormat::int4_bf16 ||
           (Kind::weights == Element::fp8 && matrix.scaling != Scaling::blocks);
  }
  __device__ static bool needed(const ExpertMatrix& matrix) {
    return has_scales(matrix) || matrix.bias != nullptr;
  }

  __device__ void load(const ExpertMatrix& matrix, int expert, int slab, bool with_bias = true) {
    const auto at = [&](int index) {
      return int64_t{expert} * matrix.n + row_of(matrix, slab, quad(), index);
    };
    if constexpr (Kind::weights == Element::mxfp4) {
      const float4 all = *packed_row_scales(matrix, expert, slab);
      scales[0] = all.x, scales[1] = all.y, scales[2] = all.z, scales[3] = all.w;
    } else if constexpr (Format == ExpertFormat::int4_bf16) {
      for (float& scale : scales) scale = 1U << kInt4Shift;
    } else if (has_scales(matrix)) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        scales[i] = fp8_scale(matrix, matrix.scaling == Scaling::rows ? at(i) : expert);
    }
    if (!with_bias || matrix.bias == nullptr) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) biases[i] = matrix.bias[at(i)];
  }

  __device__ void apply(Fragment& sums, int tile) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int index = 2 * tile + i / 2;
      sums[i] = sums[i] * scales[index] + unpack<Kind::wide>(biases[index]).x;
    }
  }

  float scales[4] = {1, 1, 1, 1};
  uint32_t biases[4] = {};
};

}  // namespace cubinet::kernels::experts
