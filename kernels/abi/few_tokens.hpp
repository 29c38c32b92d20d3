// The arguments of Hopper's two kernels for a layer of a few tokens, for launcher and device alike.
#pragma once

#include "experts.hpp"

namespace cubinet::kernels {

inline constexpr int kFewTokens = 8;
inline constexpr int kFewTopK = 16;
inline constexpr int kFewChoices = kFewTokens * kFewTopK;

// One token's sums for one slab.
inline constexpr int kFewSumsBytes = 4 * kSlabRows;

// An expert that some token chose. gate_up lists them for down, in the order of their first
// choices.
struct alignas(16) ChosenExpert {
  float weights[kFewTokens];  // 0 if the token did not choose it
  uint8_t rows[kFewTokens];   // of the activations
  uint16_t index;
  int32_t count;  // only in the first entry: the length of the list
};

// The blocks of the last choices bring their experts' down into L2.
struct DownPrefetch {
  const char* values;
  int64_t expert_bytes;
  int32_t first_choice;
  int32_t block_bytes;  // a multiple of 16
};

struct FewGateUp {
  ExpertMatrix matrix;
  Choices choices;
  Activation activation;
  int32_t intermediate;
  const uint16_t* x;
  int64_t x_stride;
  uint16_t* activations;  // a row for each choice

  // What it prepares for down.
  const void* weights;
  Element weights_type;
  int32_t exchange_bytes;
  float* exchange;
  ChosenExpert* chosen;
  DownPrefetch prefetch;
};

struct FewDown {
  ExpertMatrix matrix;
  const ChosenExpert* chosen;
  int32_t choices;
  int32_t tokens;
  int32_t parts;      // the warps that share a slab
  uint32_t fraction;  // 2^31 / parts, rounded up
  Divisor by_parts;
  Divisor by_warps;  // of a block
  const uint16_t* activations;
  uint16_t* out;
  int64_t out_stride;
  // Where blocks that share a slab add up their sums: kFewSumsBytes for each block and token.
  float* exchange;
};

}  // namespace cubinet::kernels
