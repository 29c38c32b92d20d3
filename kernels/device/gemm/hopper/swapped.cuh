// With swapped operands, a block computes a tile of D's transpose: its rows are B's, and its
// columns A's. Tiles come in many widths but few heights, so that fits an awkward M more closely.
#pragma once

#include "config.cuh"

namespace cubinet::kernels::hopper {

// Writes the fragments that start at one `row` of such a tile.
template <typename Config>
class SwappedOutput {
 public:
  __device__ SwappedOutput(const GemmProblem& problem, const Tile& tile, int row)
      : output_(problem, {0, tile.column, problem.m - tile.column, tile.row}), row_(row) {
    if (!output_.biased()) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int at = min(tile.row + row + fragment_row() + 8 * i, problem.n - 1);
      bias_[i] = unpack<Config::result>(problem.bias[at]).x;
    }
  }

  // The results in the upper or lower 8 rows of a fragment.
  __device__ uint32_t word(const Fragment& values, int half) const {
    return pack<Config::result>(values[2 * half] + bias_[half], values[2 * half + 1] + bias_[half]);
  }

  __device__ void write(const Fragment& values, int column) const {
    output_.write_across(transposed(word(values, 0)), transposed(word(values, 1)), column, row_);
  }

 private:
  Output<Config> output_;
  int row_;
  float bias_[2] = {};
};

}  // namespace cubinet::kernels::hopper
