// Where an FP8 tile's scales are, and how to read those that cannot simply be copied.
#pragma once

#include "groups.cuh"

namespace cubinet::kernels {

// The first scale of a tile's row, and that of its column. Both stay inside their arrays.
__device__ inline int64_t a_scale_index(const GemmProblem& problem, const Tile& tile, int row) {
  return (tile.row + min(row, tile.rows - 1)) * problem.a_scale_row_stride +
         tile.group * problem.a_scale_group_gap;
}

__device__ inline int64_t b_scale_index(const GemmProblem& problem, const Tile& tile, int column) {
  const int block = unsigned(min(tile.column + column, problem.n - 1)) / kScaleBlock;
  return block * problem.b_scale_row_stride + tile.group * problem.b_scale_group_stride;
}

__device__ inline bool copies_scales(const GemmProblem& problem) {
  return problem.a_scale_type != Element::ue8m0 && problem.b_scale_type != Element::ue8m0;
}

__device__ inline bool scales_columns(const GemmProblem& problem) {
  return problem.b_scale_type == Element{};
}

// A scale of any type. Loading and converting are apart, so that several loads can be in flight.
class StoredScale {
 public:
  StoredScale() = default;
  __device__ StoredScale(const float* array, Element type, int64_t index) {
    if (type == Element::fp32) bits_ = __float_as_uint(array[index]);
    if (type == Element::ue8m0) bits_ = reinterpret_cast<const uint8_t*>(array)[index];
  }

  __device__ float value(Element type) const {
    if (type != Element::ue8m0) return __uint_as_float(bits_);
    // At both ends, the first bit of the fraction is set: 0 stands for 2^-127, and 255 for NaN.
    return __uint_as_float(bits_ << 23 | (bits_ == 0 || bits_ == 255 ? 1 << 22 : 0));
  }

 private:
  uint32_t bits_ = 0x3f800000;  // 1, for an operand that has none
};

}  // namespace cubinet::kernels
