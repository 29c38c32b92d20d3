// One block's walk through the schedule, alone or beside its partner.
#pragma once

#include "config.cuh"

namespace cubinet::kernels::hopper {

struct Job {
  Tile tile;
  Share share;
  bool idle;      // it only repeats its partner's loads
  bool shares_a;  // each block of the pair loads half, for both
  bool shares_b;
};

// Calls `visit` with each of this block's jobs. The blocks of a pair get equally many.
template <typename Config, typename Tiles, typename Visit>
__device__ void for_each_job(const HopperGemm& gemm, const Tiles& tiles, const Visit& visit) {
  const ClusterPosition<Config> position(gemm);
  const int paired = position.paired;
  const int unhelped = Config::takes_help ? gemm.unhelped_tiles : tiles.size();
  for (int turn = position.first_tile();;) {
    int index = turn;
    Share share;
    if (__builtin_expect((turn & ~paired) < unhelped, true)) {
      turn += gridDim.x;
    } else {
      if (!Config::takes_help || gemm.help.tiles == 0) break;
      const Help& help = gemm.help;
      const unsigned helpers = gridDim.x - help.tiles;
      const unsigned dealt = turn - unhelped;
      const bool owns = blockIdx.x >= helpers;
      if (dealt >= (owns ? gridDim.x : help.tiles * help.parts)) break;
      const int tile = owns ? dealt - helpers : dealt % help.tiles;
      share = Share::of(tile, owns ? help.parts : dealt / help.tiles);
      index = unhelped + tile;
      turn += owns ? gridDim.x : helpers;
    }
    Tile own{};
    Tile other{};
#pragma unroll 1
    for (int flip = paired; flip >= 0; --flip) {
      other = own;
      own = (index ^ flip) < tiles.size() ? tiles[index ^ flip] : Tile{};
    }
    if (own.rows == 0 && other.rows == 0) continue;
    const bool idle = own.rows == 0;
    if (idle) own = other;
    if (other.rows == 0) other = own;
    visit(Job{own, share, idle, paired && own.row == other.row && own.rows == other.rows,
              paired && own.group == other.group && own.column == other.column});
  }
}

// A dense schedule reads no memory, so it can be ready before the preceding kernel ends.
class DenseSchedule {
 public:
  __device__ explicit DenseSchedule(const Tiling& tiling) : tiling_(tiling) {}

  __device__ int size() const { return tiling_.tiles; }
  __device__ Tile operator[](int index) const {
    const Tiling::Corner corner = tiling_.corner_of(index);
    return {0, corner.row, min(tiling_.height, tiling_.rows - corner.row), corner.column};
  }

 private:
  const Tiling& tiling_;
};

template <typename Config, typename Visit>
__device__ void for_each_job(const HopperGemm& gemm, const Visit& visit) {
  if constexpr (Config::grouped) {
    if (!gemm.only_a_is_new) await_predecessor();
    for_each_job<Config>(gemm, Schedule<Config>(gemm.problem), visit);
  } else {
    for_each_job<Config>(gemm, DenseSchedule(gemm.tiling), visit);
  }
}

}  // namespace cubinet::kernels::hopper
