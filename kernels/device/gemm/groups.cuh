// Which rows belong to which group. Counts and ids live on the device and are clamped, so wrong
// ones cannot lead outside the arrays.
#pragma once

#include "../../abi/gemm.hpp"
#include "../common/thread.cuh"

namespace cubinet::kernels {

struct alignas(16) Tile {
  int group;
  int row;   // counted through all groups
  int rows;  // that hold data; 0 for a tile of padding
  int column;
};

// Whether any offset lies below the one before it. A whole warp calls this together.
__device__ inline bool offsets_fall(const GemmProblem& problem) {
  if (problem.layout != Layout::offsets) return false;
  bool falls = false;
#pragma unroll 4
  for (int group = lane() + 1; group < problem.groups; group += 32)
    falls |= problem.index[group] < problem.index[group - 1];
  return __any_sync(kWholeWarp, falls);
}

// A group's first row and row count, in the offsets and masked layouts. If the offsets fall, it
// starts after all earlier groups, so that no row has two.
__device__ inline int2 group_span(const GemmProblem& problem, int group, bool falls) {
  if (group >= problem.groups) return {0, 0};
  const int value = min(max(problem.index[group], 0), problem.m);
  if (problem.layout == Layout::masked) return {group * problem.m, value};
  int last = group == 0 ? 0 : problem.index[group - 1];
#pragma unroll 1
  for (int earlier = 0; falls && earlier < group; ++earlier)
    last = max(last, problem.index[earlier]);
  const unsigned end = max(last, 0);
  const int first = min((end + problem.start_mask) & ~problem.start_mask, unsigned(value));
  return {first, value - first};
}

// Sets the group of a tile that lies within one segment, and cuts off its padding. A whole warp
// calls this together.
template <int MostRows>
__device__ void read_segment(const GemmProblem& problem, Tile& tile) {
  int group = 0;
  int rows = 0;
#pragma unroll
  for (int i = 0; i < ceil_div(MostRows, 32); ++i) {
    const int row = 32 * i + lane();
    const int id = row < tile.rows ? problem.index[tile.row + row] : -1;
    if (id < 0 || id >= problem.groups) continue;
    group = id;
    rows = row + 1;
  }
  tile.group = __reduce_max_sync(kWholeWarp, group);
  tile.rows = __reduce_max_sync(kWholeWarp, rows);
}

}  // namespace cubinet::kernels
