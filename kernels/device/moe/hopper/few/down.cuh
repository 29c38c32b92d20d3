// The second GEMM of a layer of a few tokens, which also combines. The same slab of all chosen
// experts is one sequence of steps, and each worker takes an equal part of one such sequence.
#pragma once

#include "rows.cuh"
#include "weights.cuh"

namespace cubinet::kernels::experts::few {

// One warp calls this, with a lane for each worker.
template <ExpertFormat Format>
__device__ void plan_down(const FewTokens& few, Shared<Format>& shared) {
  const DownSplit& split = few.split;
  const int in_grid = blockIdx.x * split.warps + lane();
  const int slab = in_grid / split.by_parts;
  const int part = in_grid - slab * split.parts;
  shared.listed.wait(0);
  const auto start_of = [&](int of_part) -> int {
    return __umulhi(of_part * split.fraction, 2 * shared.chosen.count * few.down.steps);
  };
  const int start = start_of(part);
  const int rank = start / split.by_steps;
  const bool takes_part = lane() < split.warps && slab < few.down.slabs;
  if (lane() < Warps<Format>::workers) {
    shared.shares[lane()] = {slab, rank, start - rank * few.down.steps,
                             takes_part ? start_of(part + 1) - start : 0};
  }
  shared.planned.arrive();
}

// Brings a worker's first weights into L2.
template <ExpertFormat Format>
__device__ void prefetch_down(const ExpertMatrix& matrix, Shared<Format>& shared, int warp) {
  shared.planned.wait(0);
  const DownShare share = shared.shares[warp];
  if (share.steps == 0) return;
  const uint16_t expert = shared.chosen.experts[share.rank];
  if constexpr (Kind<Format>::packed) {
    if (!hopper::elect_one()) return;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                     block_of(matrix, expert, share.slab, share.step) + matrix.packing.scales_at),
                 "r"(matrix.packing.block_bytes));
  } else {
    const int64_t row = share.slab * kSlabRows + lane();
    asm volatile("prefetch.global.L2 [%0];" ::"l"(matrix.values + expert * matrix.expert_bytes +
                                                  row * SlabCursor<Format>::pitch(matrix) +
                                                  share.step * kStepBytes));
  }
}

// Leaves the worker's weighted sums in shared memory.
template <ExpertFormat Format>
__device__ void multiply_down(const FewTokens& few, Shared<Format>& shared, int warp) {
  constexpr int kStep = Kind<Format>::step;
  constexpr SlabOrder kOrder = kUngatedOrder;
  ExpertMatrix matrix = few.down;
  matrix.order = kOrder;  // as it is anyway, but now the compiler knows
  const Chosen& chosen = shared.chosen;

  shared.planned.wait(0);
  auto [slab, rank, step, left] = shared.shares[warp];
  bool awaited = false;
  Fragment sums[2][1] = {};
#pragma unroll 1
  for (; left > 0; ++rank, step = 0) {
    const uint16_t expert = chosen.experts[rank];
    const int choice = chosen.rows[rank][quad()];
    const uint16_t* row = few.activations + static_cast<unsigned>(choice * matrix.k + step * kStep);
    int columns = choice == kNoChoice ? 0 : matrix.k - step * kStep;
    const int end = min(matrix.steps, step + left);
    left -= end - step;
    SlabCursor<Format> cursor(matrix, expert, slab, step);
    QuadTerms<Format> terms;
    Fragment products[2][1] = {};
#pragma unroll 1
    do {
      pin(row);
      const SlabStep<Format> weights = load_step(matrix, cursor);
      if (cursor.step == step) terms.load(matrix, expert, slab, step == 0);
      if (!awaited) shared.blanked.wait(0);
      awaited = true;
      TokenStep<Format> tokens[1];
      await_activations(tokens[0], row, columns);
      weights.multiply(tokens, products);
      cursor.advance(matrix);
      row += kStep, columns -= kStep;
    } while (cursor.step < end);
    terms.apply(matrix, products);
    const int2 rows = reinterpret_cast<const int2*>(chosen.rows[rank])[in_quad()];
    const float weights[] = {chosen.weights[rows.x], chosen.weights[rows.y]};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      // An expert's NaN must not reach the tokens that did not choose it.
      if (weights[i % 2] != 0) sums[i / 4][0][i % 4] += weights[i % 2] * products[i / 4][0][i % 4];
    }
  }

  shared.gathered.wait(0);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int token = 2 * in_quad() + i % 2;
    if (token < few.choices.tokens)
      shared.sums[warp].down[token][i / 2 * 8 + quad()] = sums[i / 4][0][i % 4];
  }
  shared.summed.arrive();
}

// Adds up one sum of the blocks from `first` to `last`, in a binary tree. Two that meet both swap
// their sums into one place, and whichever finds the other's there goes on with the total. Returns
// whether this one has the total of all.
__device__ inline bool add_up_blocks(const FewTokens& few, int first, int last, int token,
                                     float& sum) {
#pragma unroll 1
  for (int width = 1; width <= last - first; width *= 2) {
    const int meeting = first + (((blockIdx.x - first) | width) & -width);
    if (meeting > last) continue;
    const int place = (meeting * few.choices.tokens + token) * kSlabRows + lane();
    const float other = atomicExch(few.exchange + place, sum);
    if (__float_as_uint(other) == kBlank) return false;
    sum += other;
  }
  return true;
}

// A worker takes one token of some of the block's slabs, and a lane one row.
template <ExpertFormat Format>
__device__ void store_sums(const FewTokens& few, Shared<Format>& shared, int warp) {
  constexpr int kWorkers = Warps<Format>::workers;
  static_assert(kWorkers % kFewTokens == 0);
  const DownSplit& split = few.split;
  const int first_warp = blockIdx.x * split.warps;
  const auto in_block = [&](int slab) {
    return slab < few.down.slabs && slab * split.parts < first_warp + split.warps;
  };
  const int token = warp % kFewTokens;
  int slab = first_warp / split.by_parts + warp / kFewTokens;
  if (token >= few.choices.tokens || !in_block(slab)) return;
  shared.blanked.wait(0);
#pragma unroll 1
  do {
    const int begin = slab * split.parts;
    const int end = begin + split.parts;
    uint32_t of_slab =
        (1U << min(end - first_warp, split.warps)) - (1U << max(begin - first_warp, 0));
    int first_block = begin / split.by_warps;
    int last_block = (end - 1) / split.by_warps;
    uint16_t* out =
        few.out + token * few.out_stride + (slab * kSlabRows + lane() % 8 * 4 + lane() / 8);
    pin(of_slab, first_block, last_block, out);
    __builtin_assume(__isGlobal(out));
    shared.summed.wait(0);
    float chains[4] = {};
#pragma unroll
    for (int other = 0; other < kWorkers; ++other) {
      const float part = shared.sums[other].down[token][lane()];
      if (of_slab >> other & 1) chains[other % 4] += part;
    }
    float sum = chains[0] + chains[1] + (chains[2] + chains[3]);
    if (add_up_blocks(few, first_block, last_block, token, sum))
      *out = pack<Kind<Format>::wide>(sum, 0);
    slab += kWorkers / kFewTokens;
  } while (in_block(slab));
}

}  // namespace cubinet::kernels::experts::few
