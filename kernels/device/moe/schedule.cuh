// Numbers the tiles of a GEMM over sorted rows. A tile is 8 slabs by some of one expert's rows.
#pragma once

#include "slab.cuh"

namespace cubinet::kernels::experts {

// An expert's rows are dealt to its tiles in units of this many, as evenly as those allow.
inline constexpr int kTokenUnit = 16;

struct alignas(16) Job {
  int expert;
  int row;
  int rows;
  int slab;
  int expert_tiles;  // of tokens
};

// A whole warp makes each call together.
class Schedule {
 public:
  __device__ Schedule(const SortedChoices& sorted, const ExpertMatrix& matrix)
      : sorted_(sorted),
        across_(ceil_div(matrix.slabs, kTileSlabs)),
        size_(sorted.experts[sorted.expert_count - 1].tiles_end * across_) {
    read_window();
  }

  __device__ int size() const { return size_; }

  // Indices must not fall, since a window of 32 experts moves forward through the table.
  __device__ Job operator[](unsigned index) {
    int hit;
    while ((hit = __popc(__ballot_sync(kWholeWarp, own_.tiles_end * across_ <= index))) == 32) {
      window_ += 32;
      read_window();
    }
    const unsigned rows = from_lane(own_.count, hit);
    const unsigned tiles = ceil_div<unsigned>(rows, sorted_.tile_tokens);
    index -= (from_lane(own_.tiles_end, hit) - tiles) * across_;

    // Goes down a band before going across, so that the tiles in flight share weights in L2.
    const unsigned top = index / (kBand * across_) * kBand;
    const unsigned height = min(kBand, tiles - top);
    index -= top * across_;
    const unsigned tile = top + index % height;
    const unsigned units = ceil_div<unsigned>(rows, kTokenUnit);
    const unsigned longer = units % tiles;
    const int first = (tile * (units / tiles) + min(tile, longer)) * kTokenUnit;
    const int count = min((units / tiles + (tile < longer)) * kTokenUnit, rows - first);
    return {window_ + hit, from_lane(own_.first, hit) + first, count,
            int(index / height) * kTileSlabs, int(tiles)};
  }

 private:
  // This many tiles of tokens make the tiles in flight about a square.
  static constexpr unsigned kBand = 16;

  __device__ void read_window() {
    const ExpertRows& entry = sorted_.experts[min(window_ + lane(), sorted_.expert_count - 1)];
    own_ = {entry.first, entry.count, entry.tiles_end};
  }

  const SortedChoices& sorted_;
  unsigned across_;
  int size_;
  int window_ = 0;
  ExpertRows own_;
};

// The row of a GEMM's input that a sorted row stands for.
__device__ inline int source_of(const SortedChoices& sorted, bool is_down, int row) {
  return is_down ? row : *reinterpret_cast<const int*>(sorted.tokens + row * sorted.tokens_pitch);
}

// Copies 16 bytes to shared memory. Unless `inside`, it reads nothing and writes zeros.
__device__ inline void copy_chunk(uint32_t destination, const void* source, bool inside) {
  asm volatile(
      "{ .reg .pred zeros; setp.eq.u32 zeros, %2, 0;\n"
      "cp.async.cg.shared.global [%0], [%1], 16, zeros; }" ::"r"(destination),
      "l"(source), "r"(uint32_t{inside})
      : "memory");
}

}  // namespace cubinet::kernels::experts
