// Lists the experts that a few tokens chose, each once. Every block does so for itself.
#pragma once

#include "../../choices.cuh"
#include "block.cuh"

namespace cubinet::kernels::experts::few {

// The whole block calls this, and then meets.
template <ExpertFormat Format>
__device__ void clear_list(const Choices& choices, Shared<Format>& shared) {
  constexpr int4 kNone{kNoChoice, kNoChoice, kNoChoice, kNoChoice};
  if (threadIdx.x < sizeof shared.chosen.rows / sizeof kNone)
    reinterpret_cast<int4*>(shared.chosen.rows)[threadIdx.x] = kNone;
#pragma unroll 1
  for (int i = threadIdx.x; 4 * i < choices.experts; i += Warps<Format>::threads)
    reinterpret_cast<int4*>(shared.first_choice)[i] = kNone;
}

// As experts_of, but it has the address ready before it awaits the predecessor.
__device__ inline int await_expert(const Choices& choices, int choice) {
  const bool is_wide = choices.ids_type == Element::int64;
  const uint32_t* id = static_cast<const uint32_t*>(choices.ids) + (is_wide ? 2 * choice : choice);
  uint32_t limit = choice < choices.tokens * choices.top_k ? choices.id_limit : 0;
  pin(id, limit);
  __builtin_assume(__isGlobal(id));
  await_and_launch_dependents();
  if (limit == 0) return kNoExpert;
  const uint32_t low = id[0];
  const uint32_t high = is_wide ? id[1] : 0;
  if (high != 0 || low >= limit) return kNoExpert;
  if (choices.expert_map == nullptr) return low;
  const int mapped = choices.expert_map[low];
  return mapped >= 0 && mapped < choices.experts ? mapped : kNoExpert;
}

// How many choices before `end` are the first of their expert.
__device__ inline int firsts_before(const uint32_t (&bits)[kFewChoices / 32], int end) {
  int count = 0;
#pragma unroll
  for (int i = 0; i < kFewChoices / 32; ++i)
    count += __popc(bits[i] & __funnelshift_lc(~0U, 0, max(end - 32 * i, 0)));
  return count;
}

// The first threads of the block call this, one for each possible choice.
template <ExpertFormat Format>
__device__ void list_chosen(const FewTokens& few, Shared<Format>& shared) {
  Chosen& chosen = shared.chosen;
  const int own = threadIdx.x;
  int token = own / few.by_top_k;
  pin(token);
  const int expert = await_expert(few.choices, own);
  const bool is_local = expert != kNoExpert;
  int rank;
  int count;
  if (few.choices.tokens == 1) {
    // A lone token seldom chooses an expert twice, and may then list it twice.
    const uint32_t local = __ballot_sync(kWholeWarp, is_local);
    rank = __popc(local & ((1U << lane()) - 1));
    count = __popc(local);
  } else {
    if (is_local) atomicMin(&shared.first_choice[expert], own);
    meet<Meeting::listing, kFewChoices>();
    const int first = is_local ? shared.first_choice[expert] : -1;
    const uint32_t firsts = __ballot_sync(kWholeWarp, first == own);
    if (lane() == 0) shared.first_choices[own / 32] = firsts;
    meet<Meeting::listing, kFewChoices>();
    rank = firsts_before(shared.first_choices, first);
    count = firsts_before(shared.first_choices, kFewChoices);
  }
  if (own == 0) chosen.count = count;
  shared.places[own] = is_local ? rank * kFewTokens + token : -1;
  if (is_local) {
    atomicExch(&chosen.experts[rank], expert);
    atomicMin(&chosen.rows[rank][token], own);
  }
  shared.listed.arrive();
}

// One warp calls this. A token that chose an expert twice has one row, with the sum of the weights.
template <ExpertFormat Format>
__device__ void load_routing_weights(const FewTokens& few, Shared<Format>& shared) {
  Chosen& chosen = shared.chosen;
  const int choices = few.choices.tokens * few.choices.top_k;
  if (lane() == 0) chosen.weights[kNoChoice] = 0;
#pragma unroll 1
  for (int own = lane(); own < choices; own += 32)
    chosen.weights[own] = load_float(few.weights, few.weights_type, own);
  __syncwarp();
  shared.listed.wait(0);
#pragma unroll 1
  for (int own = lane(); own - lane() < choices; own += 32) {
    const int place = shared.places[own];
    const int row = place < 0 ? own : chosen.rows[place / kFewTokens][place % kFewTokens];
    for (uint32_t again = __ballot_sync(kWholeWarp, row != own); again != 0; again &= again - 1) {
      if (lane() == __ffs(again) - 1) chosen.weights[row] += chosen.weights[own];
      __syncwarp();
    }
  }
  shared.planned.arrive();
}

}  // namespace cubinet::kernels::experts::few
