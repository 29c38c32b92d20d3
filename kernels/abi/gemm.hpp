// The arguments of the GEMM kernels, for launcher and device alike. Strides count elements.
#pragma once

#include "element.hpp"

#ifdef __CUDACC__
#define CUBINET_HOST_DEVICE __host__ __device__
#else
#define CUBINET_HOST_DEVICE
#endif

namespace cubinet::kernels {

enum class Layout : int32_t { dense, offsets, segments, masked };
enum class Epilogue : int32_t { none, swiglu, dglu };
// What becomes of a result: it is rounded to D's 16 bits, or D is FP32 and takes it or adds it.
enum class Store : int32_t { rounded, fp32, fp32_sum };

// Every kernel walks K in steps of this many bytes.
inline constexpr int kStepBytes = 128;

// In the segments layout, this many rows have one group.
inline constexpr int kSegmentRows = 128;

// The box in which the Hopper kernels store. With swapped operands, it is transposed.
inline constexpr int kStoreRows = 16;
inline constexpr int kStoreColumns = 64;

struct GemmProblem {
  Layout layout;
  Epilogue epilogue;
  int32_t m;  // masked: the rows that each group has room for
  int32_t n;  // rows of B
  int32_t groups;
  int32_t steps;  // along K
  int32_t band;   // tiles down that are visited before the next one across
  // In the offsets layout, a group starts at the first row from the end of the one before it that
  // has none of these bits.
  int32_t start_mask;
  const int32_t* index;

  // The scales for each step. A stride of 0 repeats one.
  const float* a_scale;
  int64_t a_scale_row_stride;
  int64_t a_scale_step_stride;
  int64_t a_scale_group_gap;  // what a group adds besides its rows' strides
  const float* b_scale;
  int64_t b_scale_row_stride;  // between blocks of rows
  int64_t b_scale_step_stride;
  int64_t b_scale_group_stride;
  // FP32, or UE8M0 in spite of the pointer's type. B has none if it has a scale for each row. Those
  // are FP32 and contiguous, and multiply the finished sums.
  Element a_scale_type;
  Element b_scale_type;

  const uint16_t* bias;
  const uint16_t* saved;
  int64_t saved_stride;
  uint16_t* d;
  int64_t d_stride;
  Store store;
};

// A problem whose operands are given by address.
struct PlainGemm {
  GemmProblem problem;
  const char* a;
  const char* b;
  int64_t a_pitch;  // pitches are in bytes
  int64_t b_pitch;
  int64_t b_group_pitch;
  int64_t k_bytes;
};

struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

// Divides any number below 2^31 with a product and a shift. A division takes a hundred cycles.
struct Divisor {
  static constexpr Divisor of(uint32_t value) {
    uint32_t shift = 0;
    while (uint64_t{1} << shift < value) ++shift;
    return {static_cast<uint32_t>(((uint64_t{1} << (31 + shift)) + value - 1) / value), shift};
  }

  CUBINET_HOST_DEVICE uint32_t into(uint32_t number) const {
#ifdef __CUDA_ARCH__
    return __umulhi(2 * number, multiplier) >> shift;
#else
    return static_cast<uint32_t>(uint64_t{number} * multiplier >> (31 + shift));
#endif
  }

  uint32_t multiplier;
  uint32_t shift;
};

// Only tiles this tall may leave rows unused.
inline constexpr int kLeastShortenedRows = 128;

// The tiles of a dense Hopper GEMM. Their numbers go down a band before going across, so that the
// tiles in flight share operands in L2.
struct Tiling {
  struct Corner {
    int32_t row;
    int32_t column;
  };

  CUBINET_HOST_DEVICE Corner corner_of(int32_t index) const {
    const auto bands = static_cast<int32_t>(by_band_tiles.into(index));
    const int32_t within = index - bands * band_tiles;
    const bool last = index >= last_band_start;
    const auto across =
        static_cast<int32_t>(last ? by_last_band.into(within) : by_band.into(within));
    const int32_t row = (bands * band + (within - across * (last ? last_band : band))) * height;
    const int32_t column = across * width;
    return {row < last_row ? row : last_row, column < last_column ? column : last_column};
  }

  int32_t tiles;
  int32_t band_tiles;
  int32_t band;  // its height, in tiles
  int32_t last_band;
  Divisor by_band_tiles;
  Divisor by_band;
  Divisor by_last_band;
  int32_t last_band_start;
  // The part of the variant's tile that is used. Only a swapped tile may be narrowed.
  int32_t height;  // a multiple of 16
  int32_t width;   // a multiple of 8
  int32_t rows;    // of all tiles together
  // No tile starts beyond these.
  int32_t last_row;
  int32_t last_column;
};

inline constexpr int kMostHelpedParts = 7;

// The tiles of a last, partial wave, whose K the blocks that would be idle help with. The grid's
// last blocks own one of these tiles each. The other blocks are helpers, and deal out the parts.
struct Help {
  int32_t tiles;  // 0 for no help
  int32_t parts;  // of each tile, besides the owner's
  // The step at which each part starts, then the owner's, and then the end of K.
  int32_t starts[kMostHelpedParts + 2];
  // For each warp of each part, its sums, and a flag that holds `token` once they are there.
  float* sums;
  uint64_t* flags;
  uint64_t token;  // random, so that the workspace needs no clearing
};

// A cluster is `split` blocks that divide one tile's K, or `split` pairs of them for two tiles.
struct HopperGemm {
  TensorMap a;
  TensorMap b;
  TensorMap d;
  TensorMap d_rest;  // for the columns of a swapped tile that do not fill a box
  GemmProblem problem;
  // A tile takes one box of each operand, or two. B's two may overlap.
  int32_t a_box_rows;
  int32_t b_box_rows;
  int32_t paired;
  int32_t split;
  int32_t part_steps;      // steps / split; the first parts take the rest
  int32_t swapped;         // `a` and `b` are the problem's B and A, and tiles are of D's transpose
  int32_t only_a_is_new;   // B and the index may be read while the preceding kernel runs
  int32_t unhelped_tiles;  // those before the helped ones, or all
  Tiling tiling;
  Help help;
};

// The blocks of a split deal out a tile's rows, 16 to a warp, unless that gives one of them a
// quarter more than its share. They then deal out its columns, which is slower.
CUBINET_HOST_DEVICE constexpr bool deals_warps(int tile_rows, unsigned split) {
  const unsigned warps = (tile_rows + 15) / 16;
  return warps >= split && (warps + split - 1) / split * split * 4 <= warps * 5;
}

// A block of the separate dGLU kernel takes a patch of this size, and a warp a row of it.
inline constexpr int kDgluRows = 32;
inline constexpr int kDgluColumns = 32 * 8;

// CUTLASS's grouped kernels read a table, which has an entry for each group or segment.
inline constexpr int kTableEntryBytes = 256;

struct GroupSetUp {
  PlainGemm gemm;
  void* table;
  int32_t entries;
  int32_t swapped;  // the kernel computes the transpose
};

}  // namespace cubinet::kernels
