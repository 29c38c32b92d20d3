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
  if (Config::grouped) await_predecessor();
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
    visit(Job{own, idle, paired && own.row == other.row,
              paired && own.group == other.group && own.column == other.column});
  }
}

template <typename Config>
__device__ void load_tiles(const HopperGemm& gemm, Shared<Config>& shared) {
  constexpr int kHalfB = Config::columns / 2 * kStepBytes;
  const int half_a = gemm.a_box_rows * kStepBytes;
  const int stage_bytes = (half_a << gemm.paired) + 2 * kHalfB;
  const bool gated = Config::can_gate && gemm.problem.epilogue == Epilogue::swiglu;
  const int second_column = (gated ? gemm.problem.n : Config::columns) / 2;
  const Seat<Config> seat(gemm);
  const int side = seat.side();
  const uint16_t pair = 3 << (seat.rank - side);
  const uint64_t a_policy = cache_policy(false);
  const uint64_t b_policy = cache_policy(gemm.stream_b);
  Cursor<Config::stages> at;

  for_each_job<Config>(gemm, [&](const Job& job) {
    const Tile& tile = job.tile;
    if (!Config::grouped) await_predecessor();
#pragma unroll 1
    for (int step = seat.first_step; step < seat.first_step + seat.steps; ++step, at.advance()) {
      shared.empty[at.stage].wait(at.parity ^ 1);
      if (!elect_one()) continue;
      if (step == seat.first_step) {
        shared.tile[at.stage] = {tile.group, tile.row, job.idle ? 0 : tile.rows, tile.column};
      }
      Barrier& full = shared.full[at.stage];
      full.arrive_expecting(stage_bytes);
      const int k = step * Config::step_elements;
      const uint32_t a = shared.a(at.stage);
      const uint32_t b = shared.b(at.stage);
      if (job.shares_b) {
        load_box_for_pair(b + side * kHalfB, gemm.b,
                          {k, tile.column + side * second_column, tile.group}, full, b_policy,
                          pair);
      } else {
        load_box(b, gemm.b, {k, tile.column, tile.group}, full, b_policy);
        load_box(b + kHalfB, gemm.b, {k, tile.column + second_column, tile.group}, full, b_policy);
      }
      if (job.shares_a) {
        load_box_for_pair(a + side * half_a, gemm.a, {k, tile.row + side * gemm.a_box_rows, 0},
                          full, a_policy, pair);
      } else {
        load_box(a, gemm.a, {k, tile.row, 0}, full, a_policy);
        if (seat.paired)
          load_box(a + half_a, gemm.a, {k, tile.row + gemm.a_box_rows, 0}, full, a_policy);
      }
    }
    __syncwarp();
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
    for (int i = 0; i < kPerLane; ++i)
      a[i] = a_scales(problem, job.tile, 32 * i + lane()) +
             seat.first_step * problem.a_scale_step_stride;
    const float* b = b_scales(problem, job.tile, lane() * Config::scale_columns);
    if (!Config::grouped) await_predecessor();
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
