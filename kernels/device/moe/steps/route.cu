// Top-k routing. A warp takes one token, and keeps its scores in registers or shared memory.
#include "choose.cuh"

namespace cubinet::kernels {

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

__device__ inline void route_in_memory(const Route& route, int64_t token, bool padding) {
  extern __shared__ float memory[];
  float* scores = memory + threadIdx.x / 32 * 2 * route.experts;
  auto* keys = reinterpret_cast<uint32_t*>(scores + route.experts);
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
  write_choices(route, token, padding, chosen, scores[chosen]);
  __syncwarp();
}

template <int Experts>
__device__ void route_in_registers(const Route& route, int64_t token, bool padding) {
  const auto* logits = static_cast<const uint16_t*>(route.logits) + token * route.logits_stride;
  uint32_t keys[Experts / 32];
#pragma unroll
  for (int i = 0; i < Experts / 32; ++i) {
    const int expert = 32 * i + lane();
    keys[i] = unique_key(route, logits[min(expert, route.experts - 1)], expert);
  }
  choose_by_keys(route, token, padding, keys);
}

__global__ void __launch_bounds__(1024) moe_route(const Route route) {
  const int warps = blockDim.x / 32;
  const bool is_plain =
      route.logits_type == Element::bf16 && route.bias == nullptr && route.groups == 1;
  await_and_launch_dependents();
  for (int64_t token = blockIdx.x * warps + warp_in_block(); token < route.tokens;
       token += gridDim.x * warps) {
    const bool padding = padding_of(route, token) != 0;
    if (is_plain && route.experts <= 128) {
      route_in_registers<128>(route, token, padding);
    } else if (is_plain && route.experts <= 512) {
      route_in_registers<512>(route, token, padding);
    } else {
      route_in_memory(route, token, padding);
    }
  }
}

}  // namespace cubinet::kernels
