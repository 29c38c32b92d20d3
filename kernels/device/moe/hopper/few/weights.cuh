// What a worker loads besides the rows: a step of weights, and the terms of its slab.
#pragma once

#include "block.cuh"

namespace cubinet::kernels::experts::few {

template <ExpertFormat Format>
__device__ SlabStep<Format> load_step(const ExpertMatrix& matrix, SlabCursor<Format>& cursor) {
  pin(cursor.values);
  __builtin_assume(__isGlobal(cursor.values));
  SlabStep<Format> weights;
  weights.load(matrix, cursor);
  return weights;
}

// Like RowTerms, but each lane of a quad loads only one of its four biases. Load them within the
// loop over the steps, because ptxas waits for all earlier loads before it enters one.
template <ExpertFormat Format>
class QuadTerms {
 public:
  __device__ void load(const ExpertMatrix& matrix, int expert, int slab, bool with_bias = true) {
    Kind<Format>::load_row_scales(scales_, matrix, expert, slab);
    if (with_bias && matrix.bias != nullptr)
      bias_ = matrix.bias[row_among_all(matrix, expert, slab, in_quad())];
  }

  __device__ void apply(const ExpertMatrix& matrix, Fragment (&sums)[2][1]) const {
    float biases[4] = {};
    if (matrix.bias != nullptr) {
#pragma unroll
      for (int row = 0; row < 4; ++row)
        biases[row] = __shfl_sync(kWholeWarp, unpack<Kind<Format>::wide>(bias_).x, row, 4);
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      float& sum = sums[i / 4][0][i % 4];
      sum = sum * scales_[i / 2] + biases[i / 2];
    }
  }

 private:
  float scales_[4] = {1, 1, 1, 1};
  uint32_t bias_ = 0;
};

}  // namespace cubinet::kernels::experts::few
