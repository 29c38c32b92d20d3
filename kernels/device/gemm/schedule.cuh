// Numbers the output tiles of every layout. Counts and ids live on the device and are clamped, so
// wrong ones cannot lead outside the arrays. A whole warp makes each call together.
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

template <typename Config>
class Schedule {
 public:
  __device__ explicit Schedule(const GemmProblem& problem) : problem_(problem) {
    const bool gated = Config::can_gate && problem.epilogue == Epilogue::swiglu;
    width_ = gated ? Config::columns / 2 : Config::columns;
    across_ = ceil_div(problem.n, Config::columns);
    if (!by_group()) {
      size_ = ceil_div(problem.m, Config::rows) * across_;
      return;
    }
    // Each lane sums a share of the groups, so that one memory latency covers them all.
    int down = 0;
#pragma unroll 4
    for (int i = 0; i < share(); ++i) down += ceil_div(span(lane() * share() + i).y, Config::rows);
    end_of_share_ = inclusive_sum(down) * across_;
    size_ = from_lane(end_of_share_, 31);
  }

  __device__ int size() const { return size_; }

  __device__ Tile operator[](int index) const {
    if (by_group()) return find(index);
    Tile tile = place(0, 0, problem_.m, index);
    if (Config::grouped) read_segment(tile);
    return tile;
  }

 private:
  __device__ bool by_group() const {
    return Config::grouped && problem_.layout != Layout::segments;
  }
  __device__ int share() const { return ceil_div(problem_.groups, 32); }

  // A group's first row and row count.
  __device__ int2 span(int group) const {
    if (group >= problem_.groups) return {0, 0};
    const int value = min(max(problem_.index[group], 0), problem_.m);
    if (problem_.layout == Layout::masked) return {group * problem_.m, value};
    const int first = group == 0 ? 0 : min(max(problem_.index[group - 1], 0), value);
    return {first, value - first};
  }

  __device__ Tile find(int index) const {
    const int owner = __popc(__ballot_sync(kWholeWarp, end_of_share_ <= index));
    if (owner > 0) index -= from_lane(end_of_share_, owner - 1);
    for (int base = owner * share();; base += 32) {
      const int2 rows = span(base + lane());
      const int tiles = ceil_div(rows.y, Config::rows) * across_;
      const int end = inclusive_sum(tiles);
      const int hit = __popc(__ballot_sync(kWholeWarp, end <= index));
      if (hit < 32) {
        return place(base + hit, from_lane(rows.x, hit), from_lane(rows.y, hit),
                     index - from_lane(end - tiles, hit));
      }
      index -= from_lane(end, 31);
    }
  }

  // Goes down a band before going across, so that the tiles in flight share operands in L2.
  __device__ Tile place(int group, int first_row, int rows, unsigned index) const {
    const unsigned band_size = problem_.band * across_;
    const unsigned top = index / band_size * problem_.band;
    const unsigned height = min(problem_.band, ceil_div(rows, Config::rows) - int(top));
    index %= band_size;
    int row = int(top + index % height) * Config::rows;
    // TMA is slow to fill rows past the end of A, so the last tile backs up and repeats some.
    if (!Config::grouped) row = max(min(row, rows - Config::rows), 0);
    return {group, first_row + row, min(Config::rows, rows - row), int(index / height) * width_};
  }

  __device__ void read_segment(Tile& tile) const {
    int group = 0;
    int rows = 0;
#pragma unroll
    for (int i = 0; i < ceil_div(Config::rows, 32); ++i) {
      const int row = 32 * i + lane();
      const int id = row < tile.rows ? problem_.index[tile.row + row] : -1;
      if (id < 0 || id >= problem_.groups) continue;
      group = id;
      rows = row + 1;
    }
    tile.group = __reduce_max_sync(kWholeWarp, group);
    tile.rows = __reduce_max_sync(kWholeWarp, rows);
  }

  const GemmProblem& problem_;
  int width_;
  int across_;
  int size_;
  int end_of_share_ = 0;
};

// The first scale of a tile's row, and that of its column. Both stay inside their arrays.
__device__ inline const float* a_scales(const GemmProblem& problem, const Tile& tile, int row) {
  return problem.a_scale + (tile.row + min(row, tile.rows - 1)) * problem.a_scale_row_stride +
         tile.group * problem.a_scale_group_gap;
}

__device__ inline const float* b_scales(const GemmProblem& problem, const Tile& tile, int column) {
  const int64_t block = int64_t{tile.group} * ceil_div(problem.n, kScaleBlock) +
                        min(tile.column + column, problem.n - 1) / kScaleBlock;
  return problem.b_scale + block * problem.steps;
}

}  // namespace cubinet::kernels
