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

// The box in which the Hopper kernels store.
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

// A cluster is `split` blocks that divide one tile's K, or `split` pairs of them for two tiles.
struct HopperGemm {
  TensorMap a;
  TensorMap b;  // its box is half of a tile's columns
  TensorMap d;
  GemmProblem problem;
  int32_t a_box_rows;  // a tile takes one box or two
  int32_t paired;
  int32_t split;
  int32_t part_steps;     // steps / split; the first parts take the rest
  int32_t swapped;        // `a` and `b` are the problem's B and A, and tiles are of D's transpose
  int32_t only_a_is_new;  // B and the index may be read while the preceding kernel runs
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
