// The arguments of Hopper's kernel for a layer of a few tokens, for launcher and device alike.
#pragma once

#include "experts.hpp"

namespace cubinet::kernels {

inline constexpr int kFewTokens = 8;
inline constexpr int kFewTopK = 16;
inline constexpr int kFewChoices = kFewTokens * kFewTopK;

// One token's sums for one slab.
inline constexpr int kFewSumsBytes = 4 * kSlabRows;

// The kernel fills a part of the workspace with blanks before its blocks pass results through it.
// A block raises its flag, which lies outside that part, to `token` when it has done its share.
struct Blanking {
  char* start;
  int32_t chunks;    // of 16 bytes
  uint32_t* passed;  // counts the blocks that have seen every flag
  uint64_t* flags;
  uint64_t token;
};

// How the second GEMM is dealt to the grid's warps.
struct DownSplit {
  int32_t warps;      // of each block that take part
  int32_t parts;      // the warps that share a slab
  uint32_t fraction;  // 2^31 / parts, rounded up
  Divisor by_warps;
  Divisor by_parts;
  Divisor by_steps;
};

struct FewTokens {
  ExpertMatrix gate_up;
  ExpertMatrix down;
  Choices choices;
  Activation activation;
  const void* weights;
  Element weights_type;
  int32_t x_pitch;  // in shared memory, in bytes
  const uint16_t* x;
  int64_t x_stride;
  uint16_t* out;
  int64_t out_stride;

  uint16_t* activations;  // a row for each choice
  // Where blocks that share a slab of down add up their sums: kFewSumsBytes for each block and
  // token.
  float* exchange;
  Blanking blanking;

  Divisor by_top_k;
  Divisor by_blocks;
  Divisor by_slabs;  // of gate_up
  Divisor by_steps;  // likewise
  DownSplit split;
};

}  // namespace cubinet::kernels
