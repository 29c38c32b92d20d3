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

// The jobs of light experts, which have few rows, and those of heavy ones are two lists. They are
// merged evenly, unless the heavy go first.
//
// A whole warp makes each call together.
class Schedule {
 public:
  __device__ Schedule(const SortedChoices& sorted, const ExpertMatrix& matrix)
      : sorted_(sorted),
        across_(ceil_div(matrix.slabs, kTileSlabs)),
        current_(open(kLight)),
        other_(open(kHeavy)),
        heavy_jobs_(from_lane(other_.part_end, 31) * across_),
        size_(from_lane(current_.part_end, 31) * across_ + heavy_jobs_) {
    constexpr float kAboveRounding = 1.001F;  // the heavy list must not outlast the other
    const float share = sorted.heavy_first ? 1 : __fdividef(kAboveRounding * heavy_jobs_, size_);
    heavy_share_ = __float2uint_ru(kWhole * fminf(share, 1));
  }

  __device__ int size() const { return size_; }

  // Indices must not fall, since a window of 32 experts moves forward through each list.
  __device__ Job operator[](unsigned index) {
    const unsigned earlier = heavy_before(index);
    const int kind = heavy_before(index + 1) > earlier ? kHeavy : kLight;
    index = kind == kHeavy ? earlier : index - earlier;
    if (kind != current_.kind) {
      const List wanted = other_;
      other_ = current_;
      current_ = wanted;
    }

    const auto passed = [&](int tiles_end) {
      return __popc(__ballot_sync(kWholeWarp, tiles_end * across_ <= index));
    };
    int hit;
    while ((hit = passed(current_.tiles_end)) == 32)
      move_window(current_, max(current_.window + 32, passed(current_.part_end) * part()));
    const unsigned rows = from_lane(current_.count, hit);
    const unsigned tiles = ceil_div<unsigned>(rows, sorted_.tile_tokens);
    index -= (from_lane(current_.tiles_end, hit) - tiles) * across_;

    // Goes down a band before going across, so that the tiles in flight share weights in L2.
    const unsigned top = index / (kBand * across_) * kBand;
    const unsigned height = min(kBand, tiles - top);
    index -= top * across_;
    const unsigned tile = top + index % height;
    const unsigned units = ceil_div<unsigned>(rows, kTokenUnit);
    const unsigned longer = units % tiles;
    const int first = (tile * (units / tiles) + min(tile, longer)) * kTokenUnit;
    const int count = min((units / tiles + (tile < longer)) * kTokenUnit, rows - first);
    return {current_.window + hit, from_lane(current_.first, hit) + first, count,
            int(index / height) * kTileSlabs, int(tiles)};
  }

 private:
  // This many tiles of tokens make the tiles in flight about a square.
  static constexpr unsigned kBand = 16;

  static constexpr int kLight = 0;
  static constexpr int kHeavy = 1;
  static constexpr unsigned kWhole = 1U << 31;

  // A lane knows where one of the table's 32 parts ends, and one expert of the window.
  struct List {
    int kind;
    int part_end;
    int window;
    int first;
    int count;
    int tiles_end;
  };

  __device__ int part() const { return ceil_div(sorted_.expert_count, 32); }

  __device__ const ExpertRows& entry(int expert) const {
    return sorted_.experts[min(expert, sorted_.expert_count - 1)];
  }

  __device__ List open(int kind) const {
    List list{kind, entry((lane() + 1) * part() - 1).tiles_end[kind]};
    move_window(list, 0);
    return list;
  }

  __device__ void move_window(List& list, int window) const {
    const ExpertRows& own = entry(window + lane());
    list = {list.kind, list.part_end, window, own.first, own.count, own.tiles_end[list.kind]};
  }

  __device__ unsigned heavy_before(unsigned index) const {
    return min(unsigned(uint64_t{index} * heavy_share_ / kWhole), heavy_jobs_);
  }

  const SortedChoices& sorted_;
  unsigned across_;
  List current_;
  List other_;
  unsigned heavy_jobs_;
  int size_;
  unsigned heavy_share_;  // of kWhole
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
