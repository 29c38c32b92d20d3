// What the routing kernels share. A warp takes one token.
#pragma once

#include <climits>
#include <cmath>

#include "../../../abi/route.hpp"
#include "../../common/numeric.cuh"
#include "../../common/thread.cuh"

namespace cubinet::kernels {

// Keys order as their values do. Below every number come NaN, then the two kinds of ruled out.
inline constexpr uint32_t kTaken = 0;
inline constexpr uint32_t kOutsideGroups = 1;
inline constexpr uint32_t kNotANumber = 2;

__device__ inline uint32_t key_of(float value) {
  if (isnan(value)) return kNotANumber;
  const uint32_t bits = __float_as_uint(value + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000;
}

__device__ inline float value_of(uint32_t key) {
  return __uint_as_float(key >> 31 != 0 ? key & 0x7fffffff : ~key);
}

// Which `index` has the warp's largest key. Ties go to the lowest.
__device__ inline int best_of(uint32_t key, int index) {
  return __reduce_min_sync(kWholeWarp, key == __reduce_max_sync(kWholeWarp, key) ? index : INT_MAX);
}

__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  }
  return value;
}

__device__ inline uint8_t padding_of(const Route& route, int64_t token) {
  return route.padding != nullptr ? route.padding[token] : 0;
}

// Lane i has the i-th choice, and its score.
__device__ inline void write_choices(const Route& route, int64_t token, bool padding, int expert,
                                     float score) {
  const float weight = lane() < route.top_k ? score : 0.0F;
  const float total = route.normalize ? warp_sum(weight) : 1.0F;
  if (lane() >= route.top_k) return;
  const int64_t place = token * route.top_k + lane();
  route.ids[place] = padding ? -1 : expert;
  route.weights[place] = padding || total == 0 ? 0 : weight / total * route.scale;
}

// A BF16 logit leaves the lower half of its key for the expert. So no two keys are equal, and ties
// go to the lower id.
inline constexpr uint32_t kExpertBits = 0xffff;

__device__ inline uint32_t unique_key(const Route& route, uint32_t bf16_logit, int expert) {
  const uint32_t key = key_of(unpack<Element::bf16>(bf16_logit).x);
  return expert < route.experts ? (key | kExpertBits) - expert : kTaken;
}

__device__ inline float logit_of(uint32_t unique_key) {
  return unpack<Element::bf16>(__float_as_uint(value_of(unique_key))).y;
}

// Routes with no bias or groups, from the unique keys of all experts, in any order.
template <int Count>
__device__ void choose_by_keys(const Route& route, int64_t token, bool padding,
                               const uint32_t (&keys)[Count]) {
  uint32_t chosen = kTaken;  // lane i keeps the i-th choice
  uint32_t last = 0;
#pragma unroll 1
  for (int choice = 0; choice < route.top_k; ++choice) {
    // These differences wrap around, so the largest is that of the next key below the last.
    uint32_t even = keys[0] - last;
    uint32_t odd = keys[1] - last;
#pragma unroll
    for (int i = 2; i < Count; i += 2) {
      even = max(even, keys[i] - last);
      odd = max(odd, keys[i + 1] - last);
    }
    last += __reduce_max_sync(kWholeWarp, max(even, odd));
    if (lane() == choice) chosen = last;
  }

  const float logit = logit_of(chosen);
  const float shift = __shfl_sync(kWholeWarp, logit, 0);
  float score = route.sigmoid ? sigmoid(logit) : __expf(logit - shift);
  if (!route.sigmoid && !route.normalize) {
    float total = 0;
#pragma unroll
    for (const uint32_t key : keys)
      total += __expf(key == kTaken ? -INFINITY : logit_of(key) - shift);
    score = __fdividef(score, warp_sum(total));
  }
  write_choices(route, token, padding, ~chosen & kExpertBits, score);
}

}  // namespace cubinet::kernels
