// The arguments of the GEMM kernels, for launcher and device alike. Strides count elements.
#pragma once

#include "element.hpp"

namespace cubinet::kernels {

enum class Layout : int32_t { dense, offsets, segments, masked };
enum class Epilogue : int32_t { none, swiglu, dglu };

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
  const int32_t* index;

  const float* a_scale;
  int64_t a_scale_row_stride;
  int64_t a_scale_step_stride;
  int64_t a_scale_group_gap;  // what a group adds besides its rows' strides
  const float* b_scale;

  const uint16_t* bias;
  const uint16_t* saved;
  int64_t saved_stride;
  uint16_t* d;
  int64_t d_stride;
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
