// The scales and biases of a lane's four rows.
#pragma once

#include "formats/all.cuh"

namespace cubinet::kernels::experts {

// What turns the sums of a lane's rows into results.
template <ExpertFormat Format>
struct RowTerms {
  using Kind = experts::Kind<Format>;

  __device__ static bool needed(const ExpertMatrix& matrix) {
    return Kind::has_row_scales(matrix) || matrix.bias != nullptr;
  }

  __device__ void load(const ExpertMatrix& matrix, int expert, int slab, bool with_bias = true) {
    load_scales(matrix, expert, slab);
    if (with_bias) load_biases(matrix, expert, slab);
  }

  __device__ void load_scales(const ExpertMatrix& matrix, int expert, int slab) {
    Kind::load_row_scales(scales, matrix, expert, slab);
  }

  __device__ static void prefetch_biases(const ExpertMatrix& matrix, int expert, int slab) {
    if (matrix.bias == nullptr) return;
    const uint16_t* bias = matrix.bias + row_among_all(matrix, expert, slab, in_quad());
    asm volatile("prefetch.global.L1 [%0];" ::"l"(bias));
  }

  __device__ void load_biases(const ExpertMatrix& matrix, int expert, int slab) {
    if (matrix.bias == nullptr) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) biases[i] = matrix.bias[row_among_all(matrix, expert, slab, i)];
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
