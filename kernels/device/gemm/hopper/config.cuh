#pragma once

#include <algorithm>
#include <numeric>

#include "../../sm90/barrier.cuh"
#include "../output.cuh"

namespace cubinet::kernels::hopper {

// Blocks is how many fit on one SM. With two, a short kernel starts while the one before it ends.
//
// A tile of fewer than 64 rows still multiplies 64: the instruction reads on into B, and those
// rows are dropped. Such a tile waits for memory anyway, and this keeps its stages small.
template <Element Type, bool Grouped, int Rows, int Columns, int Blocks>
struct Config : GemmKind<Type, Grouped> {
  using Kind = GemmKind<Type, Grouped>;
  static_assert(Kind::unscaled_16_bit || Kind::block_scaled_fp8);
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int blocks = Blocks;
  static constexpr int fragments = Columns / 8;
  static_assert(Rows % 16 == 0 && Columns % 16 == 0 && Rows + Columns >= 64);

  // Consumers come first. The producers' warpgroup keeps few registers, and hands them the rest.
  static constexpr int consumer_warps = 4 * ceil_div(Rows, 64);
  static constexpr int threads = 32 * (consumer_warps + 4);
  static constexpr bool trades_registers = threads * Blocks > 256;
  static constexpr int producer_registers = 40;
  static constexpr int consumer_registers = Rows > 128 ? 152 : Rows > 64 ? 232 : 216;
  static_assert(Rows <= 64 || Blocks == 1);

  static constexpr int max_split =
      !Grouped && (!Kind::scaled || Rows * Columns <= 128 * 160) ? 8 : 1;
  // Smaller tiles fill a wave well enough by themselves, or split within clusters.
  static constexpr bool takes_help = !Grouped && Rows >= 128 && Columns >= 96;
  // A swapped tile can do without its last fragments, down to the manifest's next narrower tile.
  static constexpr int spare_fragments =
      Rows == 128 ? (Columns > 224 ? 3 : 1) : (Rows == 64 && Columns <= 128 ? 1 : 7);
  static constexpr int least_fragments =
      fragments - (Kind::plain && Rows >= 64 ? spare_fragments : 0);

  // Tiles start at multiples of their width, so this many columns always share a scale.
  static constexpr int scale_columns = std::gcd(Columns, kScaleBlock);
  static constexpr int b_scale_count = Columns / scale_columns;
  static constexpr int scale_count = Kind::scaled ? Rows + ceil_div(b_scale_count, 4) * 4 : 0;

  static constexpr int a_bytes = Rows * kStepBytes;
  static constexpr int stage_bytes = a_bytes + Columns * kStepBytes;
  static constexpr bool stores_boxes = Rows >= 64 && Columns >= kStoreColumns;
  static constexpr int box_bytes = kStoreRows * kStoreColumns * 2;

 private:
  static constexpr int kRoom = 228 * 1024 / Blocks - 1024 - 64;
  static constexpr int kPerStage =
      stage_bytes + 4 * scale_count + sizeof(Tile) + 2 * sizeof(Barrier);
  static constexpr int kPerBox = consumer_warps * box_bytes;
  static constexpr int kUsefulBoxes = stores_boxes ? ceil_div(Columns, kStoreColumns) : 0;
  static constexpr int kLeastBoxes = std::min(kUsefulBoxes, Rows > 128 || Blocks > 1 ? 1 : 2);

 public:
  static constexpr int stages = std::min((kRoom - kLeastBoxes * kPerBox) / kPerStage, 16);
  static constexpr int boxes = std::min(kUsefulBoxes, (kRoom - stages * kPerStage) / kPerBox);
};

template <typename Config>
struct Shared {
  char bulk[Config::stages * Config::stage_bytes +
            Config::consumer_warps * Config::boxes * Config::box_bytes];
  Tile tile[Config::stages];  // set in a tile's first stage
  float scale_store[Config::stages * Config::scale_count + 4];
  Barrier full[Config::stages];
  Barrier empty[Config::stages];
  Barrier delivered;  // of a split tile's partial sums

  __device__ uint32_t a(int stage) const {
    return shared_address(bulk) + stage * Config::stage_bytes;
  }
  __device__ uint32_t b(int stage) const { return a(stage) + Config::a_bytes; }
  __device__ uint32_t box(int warp, int index) const {
    return a(Config::stages) + (warp * Config::boxes + index) * Config::box_bytes;
  }
  // One per row, then one per `scale_columns`.
  __device__ float* scales(int stage) { return scale_store + stage * Config::scale_count; }
};

template <typename Config>
__device__ bool is_swapped(const HopperGemm& gemm) {
  return Config::plain && gemm.swapped;
}

template <typename Config>
__device__ int width_of(const HopperGemm& gemm) {
  return Config::least_fragments < Config::fragments ? gemm.tiling.width : Config::columns;
}

template <typename Config>
__device__ bool uses_fragment(const HopperGemm& gemm, int fragment) {
  return fragment < Config::least_fragments || 8 * fragment < gemm.tiling.width;
}

// In a Tile's `rows`, tells the consumers that there are no more.
inline constexpr int kFinished = -1;

// Which part of which helped tile a job is, if any. A dense Tile has no group, and carries this
// to the consumers in its place.
struct Share {
  __device__ static Share of(int tile, int part) { return {(tile + 1) * kParts + part}; }

  __device__ bool helped() const { return code != 0; }
  __device__ int tile() const { return code / kParts - 1; }
  __device__ int part() const { return code % kParts; }

  static constexpr unsigned kParts = kMostHelpedParts + 1;
  unsigned code = 0;
};

// A job's stretch of K.
struct Steps {
  int first;
  int count;
};

// This block's place in its cluster. Partners have neighbouring ranks.
template <typename Config>
struct ClusterPosition {
  __device__ explicit ClusterPosition(const HopperGemm& gemm)
      : paired(gemm.paired), split(kSplits ? gemm.split : 1), rank(cluster_rank()) {}

  __device__ int side() const { return rank & paired; }
  __device__ int part() const { return rank >> paired; }
  __device__ int rank_of(int part, int side) const { return part << paired | side; }
  __device__ int first_tile() const { return cluster_index() << paired | side(); }

  static constexpr bool kSplits = Config::max_split > 1;
  int paired;
  int split;
  int rank;
};

template <typename Config>
__device__ Steps steps_of(const HopperGemm& gemm, Share share) {
  if (__builtin_expect(Config::takes_help && share.helped(), false)) {
    const int first = gemm.help.starts[share.part()];
    return {first, gemm.help.starts[share.part() + 1] - first};
  }
  if (Config::max_split == 1) return {0, gemm.part_steps};
  const int part = ClusterPosition<Config>(gemm).part();
  const int rest = gemm.problem.steps - gemm.part_steps * gemm.split;
  return {gemm.part_steps * part + min(part, rest), gemm.part_steps + (part < rest)};
}

}  // namespace cubinet::kernels::hopper
