// The arguments of the kernels around a MoE layer's GEMMs. Strides count elements.
#pragma once

#include "element.hpp"

namespace cubinet::kernels {

// Row-wise kernels move this many 16-bit elements per thread.
inline constexpr int kVector = 8;
// Quantisation takes two at a time, which keeps enough loads in flight and fills a whole store.
inline constexpr int kQuantizedVector = 2 * kVector;

struct Sort {
  const void* ids;
  Element ids_type;
  int32_t count;
  int32_t experts;
  int32_t* offsets;
  int32_t* positions;
};

// Row r of `x` goes to the rows positions[r * copies ...], except where that is negative.
struct Scatter {
  const uint16_t* x;
  int64_t x_stride;
  int32_t rows;
  int32_t columns;
  const int32_t* positions;
  int32_t copies;
  void* out;
  int64_t out_stride;
};

struct Quantize {
  Scatter move;  // without positions, each row stays where it is
  const int32_t* row_limit;
  int32_t swiglu;
  int32_t in_pairs;  // a warp takes two rows; then there are no positions, limit or SwiGLU
  float* scale;
  int64_t scale_row_stride;
  int64_t scale_block_stride;
};

// Tokens that arrive as E4M3. A stride of 0 repeats a scale.
struct Fp8Tokens {
  const char* values;
  int64_t stride;
  const void* scales;
  int64_t scale_row_stride;
  int64_t scale_block_stride;
  Element scale_type;
};

// `move` has no `x`. With `scale`, the tokens stay FP8, and otherwise they become 16-bit.
struct MoveFp8 {
  Fp8Tokens x;
  Scatter move;
  float* scale;  // column-major
  int64_t scale_block_stride;
};

// With no more choices than this, a thread combines two vectors, to keep enough loads in flight.
inline constexpr int kMostPairedChoices = 4;

struct Combine {
  const uint16_t* rows;
  int64_t rows_stride;
  int32_t row_count;
  const int32_t* positions;
  const void* weights;
  Element weights_type;
  int32_t tokens;
  int32_t top_k;
  int32_t columns;
  uint16_t* out;
  int64_t out_stride;
  int32_t awaits_only_rows;  // the kernel before this one writes neither positions nor weights
};

}  // namespace cubinet::kernels
