// What the two kernels for a few tokens share. Each token has its own column of the tensor cores'
// operand, so nothing is sorted, copied or quantised.
//
// With so little work, every instruction before the first load or after the last product shows in
// the time of the layer.
#pragma once

#include "../../../../abi/few_tokens.hpp"
#include "../../stream.cuh"

namespace cubinet::kernels::experts {

inline constexpr int kNoChoice = 255;

// Marks a place of the exchange that no block has used yet. No addition gives this NaN.
inline constexpr uint32_t kNoSum = 0xffffffff;

// One of the lane's two tokens.
__device__ inline int token_of_lane(int i) { return 2 * in_quad() + i; }

// A row of the activations has at least 8 of a lane's columns side by side, for wide loads.
template <ExpertFormat Format>
inline constexpr int kStoredAdjacent = Kind<Format>::adjacent < 8 ? 8 : Kind<Format>::adjacent;

template <ExpertFormat Format>
__device__ unsigned stored_column(unsigned column) {
  constexpr unsigned kAdjacent = Kind<Format>::adjacent;
  if constexpr (kAdjacent == kStoredAdjacent<Format>) return column;
  const unsigned group = column % kRunColumns / kAdjacent;
  return column / kRunColumns * kRunColumns + group % 4 * 8 + group / 4 * kAdjacent +
         column % kAdjacent;
}

// A lane's place in its quad's row of tokens or of activations.
struct RowCursor {
  const uint16_t* values;
  int left;  // of the columns; none if the token did not choose the expert
};

// Adds one step's products to `sums`, and moves both cursors on by `stride` steps. `between` runs
// after the loads of the weights, and before those of the rows.
template <int Adjacent, ExpertFormat Format, typename Between>
__device__ void multiply_step(const ExpertMatrix& matrix, SlabCursor<Format>& slab, RowCursor& row,
                              int stride, Fragment (&sums)[2][1], const Between& between) {
  // Otherwise the compiler works both addresses out again at every step.
  asm volatile("" : "+l"(slab.values), "+l"(row.values));
  __builtin_assume(__isGlobal(slab.values) && __isGlobal(row.values));
  SlabStep<Format> weights;
  TokenStep<Format> tokens[1];
  weights.load(matrix, slab);
  between();
  tokens[0].template load<Adjacent>(row.values, row.left);
  // The condition always holds. Without the barrier and the branch, the compiler puts off half of
  // the loads until the others have arrived.
  __syncwarp();
  if (slab.step < matrix.k) weights.multiply(tokens, sums);
  slab.advance(matrix, stride);
  row.values += stride * Kind<Format>::step;
  row.left -= stride * Kind<Format>::step;
}

// Like RowTerms, but each lane of a quad loads only one of its four biases.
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

}  // namespace cubinet::kernels::experts
