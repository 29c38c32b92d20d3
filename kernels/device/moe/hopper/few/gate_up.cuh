// The first GEMM of a layer of a few tokens, and its activation. The slabs of all chosen experts go
// to the blocks in turn. A block's slabs are one sequence of steps, and each worker takes an equal
// part of it. Whoever has a slab's first step owns the slab, and adds the others' sums in order.
#pragma once

#include "../../activation.cuh"
#include "rows.cuh"
#include "weights.cuh"

namespace cubinet::kernels::experts::few {

template <ExpertFormat Format>
class GateUp {
 public:
  using Sums = Fragment[2][1];

  __device__ GateUp(const FewTokens& few, Shared<Format>& shared, int warp)
      : few_(few), matrix_(few.gate_up), shared_(shared), x_(few, shared), warp_(warp) {}

  // An owner calls `before_waiting` when only the other workers' sums are missing.
  template <typename Before>
  __device__ void run(const Before& before_waiting) {
    int later_blocks = gridDim.x - 1 - blockIdx.x;
    pin(later_blocks);
    shared_.listed.wait(0);
    steps_ = (shared_.chosen.count * matrix_.slabs + later_blocks) / few_.by_blocks * matrix_.steps;
    int left = start_of(warp_ + 1) - start_of(warp_);
    int turn = start_of(warp_) / few_.by_steps;
    int step = start_of(warp_) - turn * matrix_.steps;
#pragma unroll 1
    for (;; ++turn, step = 0) {
      const int among_all = turn * gridDim.x + blockIdx.x;
      const int rank = among_all / few_.by_slabs;
      const int slab = among_all - rank * matrix_.slabs;
      const int end = min(matrix_.steps, step + left);
      const bool owns = step == 0 && left > 0;
      Sums sums = {};
      QuadTerms<Format> terms;
      if (left > 0) multiply(sums, terms, shared_.chosen.experts[rank], slab, step, end);
      left -= end - step;
      if (step != 0) post(sums);  // even with no steps, since the owner will add them
      if (owns && end < matrix_.steps) {
        before_waiting();
        gather(sums, (turn + 1) * matrix_.steps);
      } else if (left == 0) {
        pass<Meeting::gate_up, 32 * kWorkers>();
      }
      if (owns) {
        terms.apply(matrix_, sums);
        activate_and_store(rank, slab, sums[0][0], sums[1][0]);
      }
      if (left == 0) return shared_.gathered.arrive();
    }
  }

 private:
  static constexpr int kWorkers = Warps<Format>::workers;

  // A worker's first step, among those of the block.
  __device__ int start_of(int worker) const {
    constexpr uint32_t kFraction = ceil_div<uint32_t>(1U << 31, kWorkers);
    return __umulhi(worker * kFraction, 2 * steps_);
  }

  __device__ void multiply(Sums& sums, QuadTerms<Format>& terms, uint16_t expert, int slab,
                           int step, int end) const {
    SlabCursor<Format> cursor(matrix_, expert, slab, step);
#pragma unroll 1
    do {
      const SlabStep<Format> weights = load_step(matrix_, cursor);
      if (cursor.step == 0) terms.load(matrix_, expert, slab);
      __syncwarp();  // or the compiler puts off half of the loads until the others have arrived
      shared_.copied.wait(0);
      TokenStep<Format> tokens[1];
      x_.read(tokens[0], cursor.step);
      weights.multiply(tokens, sums);
      cursor.advance(matrix_);
    } while (cursor.step < end);
  }

  __device__ void post(const Sums& sums) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      shared_.sums[warp_].gate_up[i][lane()] = {sums[0][0][i], sums[0][0][2 + i], sums[1][0][i],
                                                sums[1][0][2 + i]};
    }
  }

  // Adds the sums of the later workers that start before `end`.
  __device__ void gather(Sums& sums, int end) const {
    const int workers = __popc(__ballot_sync(kWholeWarp, start_of(lane()) < end));
    meet<Meeting::gate_up, 32 * kWorkers>();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (i >= few_.choices.tokens) break;
#pragma unroll 4
      for (int other = warp_ + 1; other < workers; ++other) {
        const float4 part = shared_.sums[other].gate_up[i][lane()];
        sums[0][0][i] += part.x, sums[0][0][2 + i] += part.y;
        sums[1][0][i] += part.z, sums[1][0][2 + i] += part.w;
      }
    }
  }

  __device__ void activate_and_store(int rank, int slab, Fragment& first, Fragment& second) const {
    constexpr Element kWide = Kind<Format>::wide;
    if (few_.activation.is_swiglu) {
      swiglu<kWide>(first, second);
    } else {
      activate<kWide>(few_.activation, matrix_.gated, first, second);
    }
    const int2 rows = reinterpret_cast<const int2*>(shared_.chosen.rows[rank])[in_quad()];
    const auto store = [&](int column, const Fragment& tile) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = i == 0 ? rows.x : rows.y;
        if (row == kNoChoice) continue;
        store_activations<Format>(few_.activations + row * few_.down.k, column,
                                  pack<kWide>(tile[i], tile[2 + i]));
      }
    };
    shared_.blanked.wait(0);
    store(column_of(matrix_, slab), first);
    if (!matrix_.gated) store(column_of(matrix_, slab) + 2, second);
  }

  const FewTokens& few_;
  const ExpertMatrix& matrix_;
  Shared<Format>& shared_;
  TokenReader<Format> x_;
  int warp_;
  int steps_ = 0;  // of the block
};

}  // namespace cubinet::kernels::experts::few
