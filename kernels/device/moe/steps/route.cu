// Top-k routing. A warp takes one token, and keeps its scores in shared memory.
#include <climits>
#include <cmath>

#include "../../../abi/moe.hpp"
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

__device__ inline void score(const Route& route, int token, float* scores, uint32_t* keys) {
  uint32_t largest = kNotANumber;
#pragma unroll 4
  for (int e = lane(); e < route.experts; e += 32) {
    scores[e] = load_float(route.logits, route.logits_type, token * route.logits_stride + e);
    keys[e] = key_of(scores[e]);
    largest = max(largest, keys[e]);
  }
  const float shift = value_of(__reduce_max_sync(kWholeWarp, largest));
  float total = 0;
  for (int e = lane(); e < route.experts; e += 32) {
    scores[e] = route.sigmoid ? 1.0F / (1.0F + expf(-scores[e])) : expf(scores[e] - shift);
    total += scores[e];
  }
  total = route.sigmoid ? 1.0F : warp_sum(total);
  for (int e = lane(); e < route.experts; e += 32) {
    scores[e] /= total;
    // Otherwise the logits order the experts, and tell apart scores that round to one value.
    if (route.bias != nullptr) keys[e] = key_of(scores[e] + route.bias[e]);
  }
  __syncwarp();
}

// A group is worth its two best experts. A lane takes one group.
__device__ inline void limit_groups(const Route& route, const float* scores, uint32_t* keys) {
  const int size = route.experts / route.groups;
  uint32_t worth = kTaken;
  if (lane() < route.groups) {
    float first = -INFINITY;
    float second = -INFINITY;
    for (int i = 0; i < size; ++i) {
      const int e = lane() * size + i;
      const float value = route.bias != nullptr ? value_of(keys[e]) : scores[e];
      second = fmaxf(second, fminf(first, value));
      first = fmaxf(first, value);
    }
    worth = key_of(size > 1 ? first + second : first);
  }
  uint32_t kept = 0;
  for (int i = 0; i < route.top_groups; ++i) {
    kept |= 1U << best_of((kept >> lane() & 1) != 0 ? kTaken : worth, lane());
  }
  __syncwarp();
  for (int e = lane(); e < route.experts; e += 32) {
    if ((kept >> e / size & 1) == 0) keys[e] = kOutsideGroups;
  }
}

__global__ void moe_route(const Route route) {
  extern __shared__ float memory[];
  float* scores = memory + threadIdx.x / 32 * 2 * route.experts;
  auto* keys = reinterpret_cast<uint32_t*>(scores + route.experts);
  const int warps = blockDim.x / 32;
  await_and_launch_dependents();

  for (int64_t token = blockIdx.x * warps + threadIdx.x / 32; token < route.tokens;
       token += gridDim.x * warps) {
    score(route, token, scores, keys);
    if (route.groups > 1) limit_groups(route, scores, keys);
    int chosen = 0;  // lane i keeps the i-th choice
    for (int i = 0; i < route.top_k; ++i) {
      uint32_t key = kTaken;
      int expert = 0;
      for (int e = lane(); e < route.experts; e += 32) {
        if (keys[e] <= key) continue;
        key = keys[e];
        expert = e;
      }
      expert = best_of(key, expert);
      if (lane() == expert % 32) keys[expert] = kTaken;
      if (lane() == i) chosen = expert;
    }
    const float weight = lane() < route.top_k ? scores[chosen] : 0.0F;
    const float total = route.normalize ? warp_sum(weight) : 1.0F;
    if (lane() < route.top_k) {
      route.ids[token * route.top_k + lane()] = chosen;
      route.weights[token * route.top_k + lane()] = (total == 0 ? 0 : weight / total) * route.scale;
    }
    __syncwarp();
  }
}

}  // namespace cubinet::kernels
