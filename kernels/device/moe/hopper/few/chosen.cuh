// Lists the experts that a few tokens chose, each once.
#pragma once

#include "../../choices.cuh"
#include "common.cuh"

namespace cubinet::kernels::experts {

// A whole block calls this, with a thread for each possible choice.
__device__ inline void list_chosen_experts(const FewGateUp& few) {
  __shared__ __align__(16) int experts[kFewChoices];
  __shared__ float weights[kFewChoices];
  __shared__ int listed[kFewChoices];
  __shared__ int firsts_in_warp[kFewChoices / 32];
  const Choices& choices = few.choices;
  const int own = threadIdx.x;
  int expert[] = {kNoExpert};
  if (own < choices.tokens * choices.top_k) {
    const float weight = load_float(few.weights, few.weights_type, own);
    experts_of(choices, expert, [&](int) { return own; });
    weights[own] = weight;
    experts[own] = expert[0];
  }
  __syncthreads();

  const uint32_t same_in_warp = __match_any_sync(kWholeWarp, expert[0]);
  const uint32_t lanes_before = (1U << lane()) - 1;
  bool is_first = expert[0] != kNoExpert && (same_in_warp & lanes_before) == 0;
  if (is_first) {
#pragma unroll 2
    for (int start = 0; start < own - lane(); start += 4) {
      const int4 four = reinterpret_cast<const int4&>(experts[start]);
      for (const int other : {four.x, four.y, four.z, four.w}) is_first &= other != expert[0];
    }
  }
  const uint32_t firsts = __ballot_sync(kWholeWarp, is_first);
  if (own < kFewChoices && lane() == 0) firsts_in_warp[own / 32] = __popc(firsts);
  const int count = __syncthreads_count(is_first);
  if (is_first) {
    int rank = __popc(firsts & lanes_before);
#pragma unroll 1
    for (int warp = 0; warp < own / 32; ++warp) rank += firsts_in_warp[warp];
    few.chosen[rank].index = listed[rank] = expert[0];
  }
  if (own == 0) few.chosen[0].count = count;
  __syncthreads();

  // A token that chose an expert twice gets one row, with the sum of the weights.
  const int token = own % kFewTokens;
#pragma unroll 1
  for (int rank = own / kFewTokens; rank < count; rank += blockDim.x / kFewTokens) {
    int row = kNoChoice;
    float weight = 0;
    if (token < choices.tokens) {
#pragma unroll 2
      for (int choice = (token + 1) * choices.top_k - 1; choice >= token * choices.top_k;
           --choice) {
        if (experts[choice] == listed[rank]) row = choice, weight += weights[choice];
      }
    }
    few.chosen[rank].rows[token] = row;
    few.chosen[rank].weights[token] = weight;
  }
}

}  // namespace cubinet::kernels::experts
