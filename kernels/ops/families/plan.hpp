// A plan is one way to run a GEMM. The functions here are the arithmetic that families share in
// making plans and estimating their costs. None touches a GPU.
#pragma once

#include <cmath>
#include <initializer_list>

#include "ops/problem/shape.hpp"

namespace cubinet::ops {

class Variant;

struct Plan {
  const Variant* variant = nullptr;
  int blocks = 0;
  int split = 1;         // blocks that divide one tile's K
  bool paired = false;   // pairs of blocks share their loads
  bool swapped = false;  // the tile's rows are B's, and its columns A's
  Tile used{};           // the part of the variant's tile, in a family that may use less
  int helped_parts = 0;  // of the K of each tile in the last wave, which other blocks compute
  size_t workspace = 0;  // the bytes that those need
  double cost = 0;       // comparable only within a family

  int cluster() const { return paired ? 2 * split : split; }
};

// A persistent kernel's blocks stay resident, and take tiles until none is left.
class PersistentGrid {
 public:
  // It refuses a shape with more tiles than a kernel can count.
  PersistentGrid(const Shape& shape, Tile tile, int blocks_per_sm);

  int64_t tiles() const { return tiles_; }
  int64_t slots() const { return slots_; }  // blocks that can be resident at once

  // Calls `add` with each number of blocks that is worth trying without clusters.
  template <typename Add>
  void for_each_size(const Add& add) const {
    const int64_t most = std::min(tiles_, slots_);
    add(most);
    // One block for each SM. Not in a layer: blocks that start as the GEMM before ends would pair
    // up on the first free SMs.
    if (shape_.dense() && most > shape_.sms) add(shape_.sms);
  }

 private:
  const Shape& shape_;
  int64_t tiles_;
  int64_t slots_;
};

// How many tiles down a kernel visits before it goes across.
int band_of(const Shape& shape, Tile tile);

// The work to expect. The counts of groups are on the device, so they are taken to be scattered.
struct Workload {
  Workload(const Shape& shape, Tile tile);

  double rows;        // per group, empty ones included
  double down;        // tiles, likewise
  double groups = 1;  // that have rows
  double tiles;
  double tile_rows;  // that hold data
};

// The time of several limits that overlap, though not perfectly.
inline double soft_max(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time;
  return std::sqrt(sum);
}

inline double up(int64_t value, int64_t divisor) {
  return static_cast<double>(ceil_div(value, divisor));
}

}  // namespace cubinet::ops
