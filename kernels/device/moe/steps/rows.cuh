// Row-wise kernels give each warp a run of 32 vectors in one row.
#pragma once

#include "../../../abi/moe.hpp"
#include "../../common/numeric.cuh"
#include "../../common/thread.cuh"

namespace cubinet::kernels {

using Vector = Packed<kVector / 2>;

// Whole warps call `visit(row, column)`, so a lane's column may lie past the end of the row.
template <int Width = kVector, typename Visit>
__device__ void for_each_vector(int rows, int columns, const Visit& visit) {
  const unsigned runs = ceil_div(columns, 32 * Width);
  const unsigned warps = gridDim.x * (blockDim.x / 32);
  const unsigned first = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  unsigned run = first % runs;
  for (unsigned row = first / runs; row < unsigned(rows); row += warps / runs) {
    visit(int64_t{row}, int(run * 32 + lane()) * Width);
    run += warps % runs;
    if (run < runs) continue;
    run -= runs;
    ++row;
  }
}

// Calls `visit` with each row that `row` goes to. A warp calls this together.
template <typename Visit>
__device__ void for_each_destination(const Scatter& move, int64_t row, const Visit& visit) {
  if (move.positions == nullptr) return visit(row);
  const int own = lane() < move.copies ? move.positions[row * move.copies + lane()] : -1;
  for (int i = 0; i < move.copies; ++i) {
    if (const int position = from_lane(own, i); position >= 0) visit(int64_t{position});
  }
}

}  // namespace cubinet::kernels
