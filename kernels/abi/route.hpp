// The arguments of the kernels that choose each token's experts. Strides count elements.
#pragma once

#include "element.hpp"

namespace cubinet::kernels {

struct Route {
  const void* logits;
  Element logits_type;
  int64_t logits_stride;
  const float* bias;
  const uint8_t* padding;
  int32_t tokens;
  int32_t experts;
  int32_t top_k;
  int32_t sigmoid;
  int32_t groups;
  int32_t top_groups;
  int32_t normalize;
  float scale;
  int32_t* ids;
  float* weights;
};

// A cluster of moe_gate has this many blocks, and takes as many tokens.
inline constexpr int kGateTokens = 8;

inline constexpr int kGateExperts = 128;  // at most
inline constexpr int kGateStep = 128;     // of which `hidden` is a multiple

// `route` has no logits, bias or groups. Each array has fewer than 2^32 elements.
struct Gate {
  const uint16_t* x;
  const uint16_t* gate;
  uint32_t x_stride;
  uint32_t hidden;
  Route route;
};

}  // namespace cubinet::kernels
