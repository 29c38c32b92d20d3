// A lane's four rows of a slab: where they are in the matrix, and where their results go.
#pragma once

#include "../../abi/experts.hpp"
#include "../common/numeric.cuh"
#include "../common/thread.cuh"

namespace cubinet::kernels::experts {

// A lane's results for 8 tokens in one tile: two tokens of the upper row, then of the lower.
using Fragment = float[4];

__device__ inline int quad() { return lane() / 4; }
__device__ inline int in_quad() { return lane() % 4; }

// `index` counts a lane's rows: the tile times two, plus the half.
__device__ inline int row_of(const ExpertMatrix& matrix, int slab, int quad, int index) {
  const SlabOrder& order = matrix.order;
  return slab * order.slab + quad * order.quad + index / 2 * order.tile + index % 2 * order.half;
}

// The same for this lane, counted through all experts.
__device__ inline int64_t row_among_all(const ExpertMatrix& matrix, int expert, int slab,
                                        int index) {
  return int64_t{expert} * matrix.n + row_of(matrix, slab, quad(), index);
}

// The first of the two or four neighbouring results that a lane has for each token.
__device__ inline int column_of(const ExpertMatrix& matrix, int slab) {
  return (slab * kSlabRows + 4 * quad()) >> matrix.gated;
}

}  // namespace cubinet::kernels::experts
