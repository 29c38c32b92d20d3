// Numbers the output tiles of every layout. A whole warp makes each call together.
#pragma once

#include "groups.cuh"

namespace cubinet::kernels {

template <typename Config>
class Schedule {
 public:
  __device__ explicit Schedule(const GemmProblem& problem) : problem_(problem) {
    width_ = Config::gated(problem) ? Config::columns / 2 : Config::columns;
    across_ = ceil_div(problem.n, Config::columns);
    if (!by_group()) {
      size_ = ceil_div(problem.m, Config::rows) * across_;
      return;
    }
    // Each lane sums a share of the groups, so that one memory latency covers them all.
    falls_ = offsets_fall(problem);
    int down = 0;
#pragma unroll 4
    for (int i = 0; i < share(); ++i)
      down += ceil_div(group_span(problem, lane() * share() + i, falls_).y, Config::rows);
    end_of_share_ = inclusive_sum(down) * across_;
    size_ = from_lane(end_of_share_, 31);
  }

  __device__ int size() const { return size_; }

  __device__ Tile operator[](int index) const {
    if (by_group()) return find(index);
    Tile tile = place(0, 0, problem_.m, index);
    if (Config::grouped) read_segment<Config::rows>(problem_, tile);
    return tile;
  }

 private:
  __device__ bool by_group() const {
    return Config::grouped && problem_.layout != Layout::segments;
  }
  __device__ int share() const { return ceil_div(problem_.groups, 32); }

  __device__ Tile find(int index) const {
    const int owner = __popc(__ballot_sync(kWholeWarp, end_of_share_ <= index));
    if (owner > 0) index -= from_lane(end_of_share_, owner - 1);
    for (int base = owner * share();; base += 32) {
      const int2 rows = group_span(problem_, base + lane(), falls_);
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
    int column = int(index / height) * width_;
    // The last dense tile backs up to lie within the operands, and repeats some results, to the
    // bit. It must not where they are added to D.
    if (!Config::grouped && problem_.store != Store::fp32_sum) {
      row = max(min(row, rows - Config::rows), 0);
      if (Config::plain) column = max(min(column, problem_.n - Config::columns), 0);
    }
    return {group, first_row + row, min(Config::rows, rows - row), column};
  }

  const GemmProblem& problem_;
  int width_;
  int across_;
  int size_;
  int end_of_share_ = 0;
  bool falls_ = false;
};

}  // namespace cubinet::kernels
