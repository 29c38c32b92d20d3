// The warps that walk the schedule and fill the stages.
#pragma once

#include "../shared_tile.cuh"
#include "config.cuh"
#include "tma.cuh"

namespace cubinet::kernels::hopper {

struct Job {
  Tile tile;
  bool idle;      // it only repeats its partner's loads
  bool shares_a;  // each block of the pair loads half, for both
  bool shares_b;
};

// Calls `visit` with each of this block's jobs. The blocks of a pair get equally many.
template <typename Config, typename Visit>
__device__ void for_each_job(const HopperGemm& gemm, const Visit& visit) {
  // A dense schedule reads no memory, so it can be ready before the preceding kernel ends.
  if (Config::grouped && !gemm.only_a_is_new) await_predecessor();
  const Schedule<Config> schedule(gemm.problem);
  const Seat<Config> seat(gemm);
  const int paired = seat.paired;
  for (int index = seat.first_tile(); (index & ~paired) < schedule.size(); index += gridDim.x) {
    Tile own{};
    Tile other{};
#pragma unroll 1
    for (int flip = paired; flip >= 0; --flip) {
      other = own;
      own = (index ^ flip) < schedule.size() ? schedule[index ^ flip] : Tile{};
    }
    if (own.rows == 0 && other.rows == 0) continue;
    const bool idle = own.rows == 0;
    if (idle) own = other;
    if (other.rows == 0) other = own;
    visit(Job{own, idle, paired && own.row == other.row && own.rows == other.rows,
              paired && own.group == other.group && own.column == other.column});
  }
}

// Issues one step's copies. One lane does that.
template <typename Config>
class Copier {
 public:
  __device__ Copier(const HopperGemm& gemm, Shared<Config>& shared)
      : gemm_(gemm),
        shared_(shared),
        seat_(gemm),
        pair_(3 << (seat_.rank - seat_.side())),
        a_policy_(cache_policy(false)),
        b_policy_(cache_policy(gemm.stream_b)) {}

  // Announces the whole stage, so this comes first.
  __device__ void copy_b(const Job& job, int step, int stage) const {
    constexpr int kHalf = Config::columns / 2 * kStepBytes;
    const Tile& tile = job.tile;
    if (step == 0)
      shared_.tile[stage] = {tile.group, tile.row, job.idle ? 0 : tile.rows, tile.column};
    Barrier& full = shared_.full[stage];
    full.arrive_expecting(a_boxes(job) * gemm_.a_box_rows * kStepBytes + 2 * kHalf);
    const bool gated = Config::can_gate && gemm_.problem.epilogue == Epilogue::swiglu;
    const int apart = (gated ? gemm_.problem.n : Config::columns) / 2;
    const auto at = [&](int half) { return int3{k(step), tile.column + half * apart, tile.group}; };
    const uint32_t b = shared_.b(stage);
    if (job.shares_b) {
      load_box_for_pair(b + seat_.side() * kHalf, gemm_.b, at(seat_.side()), full, b_policy_,
                        pair_);
    } else {
      load_box(b, gemm_.b, at(0), full, b_policy_);
      load_box(b + kHalf, gemm_.b, at(1), full, b_policy_);
    }
  }

  __device__ void copy_a(const Job& job, int step, int stage) const {
    const int box = gemm_.a_box_rows * kStepBytes;
    const auto at = [&](int half) {
      return int3{k(step), job.tile.row + half * gemm_.a_box_rows, 0};
    };
    const Barrier& full = shared_.full[stage];
    const uint32_t a = shared_.a(stage);
    if (job.shares_a) {
      if (seat_.side() >= a_boxes(job)) return;
      load_box_for_pair(a + seat_.side() * box, gemm_.a, at(seat_.side()), full, a_policy_, pair_);
    } else {
      load_box(a, gemm_.a, at(0), full, a_policy_);
      if (a_boxes(job) == 2) load_box(a + box, gemm_.a, at(1), full, a_policy_);
    }
  }

 private:
  __device__ int a_boxes(const Job& job) const { return job.tile.rows > gemm_.a_box_rows ? 2 : 1; }
  __device__ int k(int step) const { return (seat_.first_step + step) * Config::step_elements; }

  const HopperGemm& gemm_;
  Shared<Config>& shared_;
  Seat<Config> seat_;
  uint16_t pair_;
  uint64_t a_policy_;
  uint64_t b_policy_;
};

template <typename Config>
__device__ void load_tiles(const HopperGemm& gemm, Shared<Config>& shared) {
  const Copier<Config> copier(gemm, shared);
  const int steps = Seat<Config>(gemm).steps;
  int ahead = Config::grouped && gemm.only_a_is_new ? min(steps, Config::stages) : 0;
  Cursor<Config::stages> at;

  for_each_job<Config>(gemm, [&](const Job& job) {
#pragma unroll 1
    for (int step = 0; step < ahead; ++step) {
      if (elect_one()) copier.copy_b(job, step, step);
    }
    await_predecessor();
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      if (step >= ahead) shared.empty[at.stage].wait(at.parity ^ 1);
      if (!elect_one()) continue;
      if (step >= ahead) copier.copy_b(job, step, at.stage);
      copier.copy_a(job, step, at.stage);
    }
    __syncwarp();
    ahead = 0;
  });

  shared.empty[at.stage].wait(at.parity ^ 1);
  if (!elect_one()) return;
  shared.tile[at.stage].rows = kFinished;
  shared.full[at.stage].arrive_expecting(0);
}

// Scales come by 4-byte copies and not by TMA, so that they may have any strides.
template <typename Config>
__device__ void load_scales(const HopperGemm& gemm, Shared<Config>& shared) {
  constexpr int kPerLane = ceil_div(Config::rows, 32);
  const GemmProblem& problem = gemm.problem;
  const Seat<Config> seat(gemm);
  Cursor<Config::stages> at;

  for_each_job<Config>(gemm, [&](const Job& job) {
    const float* a[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      a[i] = a_scales(problem, job.tile, 32 * i + lane()) +
             seat.first_step * problem.a_scale_step_stride;
    }
    const float* b = b_scales(problem, job.tile, lane() * Config::scale_columns);
    await_predecessor();
#pragma unroll 1
    for (int step = seat.first_step; step < seat.first_step + seat.steps; ++step, at.advance()) {
      shared.empty[at.stage].wait(at.parity ^ 1);
      float* scales = shared.scales(at.stage) + lane();
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        if (32 * i + lane() >= Config::rows) continue;
        copy_async(scales + 32 * i, a[i]);
        a[i] += problem.a_scale_step_stride;
      }
      if (lane() < Config::b_scale_count) copy_async(scales + Config::rows, b + step);
      shared.full[at.stage].arrive_after_copies();
    }
  });

  shared.empty[at.stage].wait(at.parity ^ 1);
  shared.full[at.stage].arrive_after_copies();
  await_all_copies();
}

}  // namespace cubinet::kernels::hopper
