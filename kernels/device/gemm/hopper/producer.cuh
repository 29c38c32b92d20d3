// The warps that fill the stages: one for A, one for B and one for the scales. A single warp could
// not keep up with small tiles, since it issues one dependent instruction at a time.
#pragma once

#include "../../sm90/tma.cuh"
#include "../shared_tile.cuh"
#include "jobs.cuh"

namespace cubinet::kernels::hopper {

// What one warp copies for one job. An operand is one box or two.
struct Feed {
  const TensorMap* map;
  uint32_t first_stage;  // where the operand lies in it
  int box_bytes;
  int boxes;
  int row;
  int rows_apart;
  int bytes_apart;  // in the stage
  int group;
  bool shared;  // each block of the pair copies one box, for both
};

template <typename Config>
__device__ Feed feed_of_a(const HopperGemm& gemm, const Shared<Config>& shared, const Job& job) {
  return {&gemm.a,
          shared.a(0),
          gemm.a_box_rows * kStepBytes,
          job.tile.rows > gemm.a_box_rows ? 2 : 1,
          job.tile.row,
          gemm.a_box_rows,
          gemm.a_box_rows * kStepBytes,
          0,
          job.shares_a};
}

template <typename Config>
__device__ Feed feed_of_b(const HopperGemm& gemm, const Shared<Config>& shared, const Job& job) {
  const int box_rows = Config::plain ? gemm.b_box_rows : Config::columns / 2;
  const int apart = width_of<Config>(gemm) - box_rows;
  return {&gemm.b,
          shared.b(0),
          box_rows * kStepBytes,
          apart > 0 ? 2 : 1,
          job.tile.column,
          Config::gated(gemm.problem) ? gemm.problem.n / 2 : apart,
          apart * kStepBytes,
          job.tile.group,
          job.shares_b};
}

// One lane does this.
template <typename Config>
__device__ void run_feed(const HopperGemm& gemm, Shared<Config>& shared, const Feed& feed,
                         Steps steps, Cursor<Config::stages>& at) {
  const ClusterPosition<Config> position(gemm);
  int k = steps.first * Config::step_elements;
  const auto each_step = [&](const auto& copy) {
#pragma unroll 1
    for (int left = steps.count; left > 0; --left, at.advance()) {
      shared.empty[at.stage].wait(at.parity ^ 1);
      Barrier& full = shared.full[at.stage];
      full.arrive_expecting(feed.boxes * feed.box_bytes);
      const uint32_t operand = feed.first_stage + at.stage * Config::stage_bytes;
      copy(operand, full);
      k += Config::step_elements;
    }
  };
  const auto box = [&](int index) {
    return int3{k, feed.row + index * feed.rows_apart, feed.group};
  };

  if (feed.shared) {
    const int own = position.side();
    each_step([&](uint32_t operand, const Barrier& full) {
      if (own >= feed.boxes) return;
      load_box_for_pair(operand + own * feed.bytes_apart, *feed.map, box(own), full,
                        3 << (position.rank - own));
    });
  } else {
    each_step([&](uint32_t operand, const Barrier& full) {
      load_box(operand, *feed.map, box(0), full);
      if (feed.boxes == 2) load_box(operand + feed.bytes_apart, *feed.map, box(1), full);
    });
  }
}

// A's warp also tells the consumers of each tile, and of the end.
template <typename Config>
__device__ void load_operand(const HopperGemm& gemm, Shared<Config>& shared, bool of_a) {
  Cursor<Config::stages> at;
  const auto announce = [&](const Tile& tile) {
    shared.empty[at.stage].wait(at.parity ^ 1);
    if (of_a) shared.tile[at.stage] = tile;
  };
  for_each_job<Config>(gemm, [&](const Job& job) {
    const Tile& tile = job.tile;
    const Feed feed = of_a ? feed_of_a(gemm, shared, job) : feed_of_b(gemm, shared, job);
    const Steps steps = steps_of<Config>(gemm, job.share);
    if (of_a || !gemm.only_a_is_new) await_predecessor();
    if (elect_one()) {  // always the same lane, whose cursor is the one that counts
      announce({Config::grouped ? tile.group : int(job.share.code), tile.row,
                job.idle ? 0 : tile.rows, tile.column});
      run_feed(gemm, shared, feed, steps, at);
    }
    __syncwarp();
  });
  if (!elect_one()) return;
  announce({0, 0, kFinished, 0});
  shared.full[at.stage].arrive_expecting(0);
}

// If B's scales are applied to the finished sums, the stages hold 1 for them throughout. This goes
// before the block's first barrier.
template <typename Config>
__device__ void preset_scales(const HopperGemm& gemm, Shared<Config>& shared) {
  if (!scales_columns(gemm.problem) || lane() >= Config::b_scale_count) return;
#pragma unroll 1
  for (int stage = 0; stage < Config::stages; ++stage) {
    shared.scales(stage)[Config::rows + lane()] = 1;
  }
}

// FP32 scales come by 4-byte copies and not by TMA, so that they may have any strides.
template <typename Config>
__device__ void copy_scales(const HopperGemm& gemm, Shared<Config>& shared, const Tile& tile,
                            Steps steps, Cursor<Config::stages>& at) {
  constexpr int kPerLane = ceil_div(Config::rows, 32);
  const GemmProblem& problem = gemm.problem;
  const float* a[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    a[i] = problem.a_scale + a_scale_index(problem, tile, 32 * i + lane()) +
           steps.first * problem.a_scale_step_stride;
  }
  const float* b = problem.b_scale + b_scale_index(problem, tile, lane() * Config::scale_columns) +
                   steps.first * problem.b_scale_step_stride;
  const bool copies_b = lane() < Config::b_scale_count && !scales_columns(problem);
  await_predecessor();
#pragma unroll 1
  for (int left = steps.count; left > 0; --left, at.advance()) {
    shared.empty[at.stage].wait(at.parity ^ 1);
    float* scales = shared.scales(at.stage) + lane();
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (32 * i + lane() >= Config::rows) continue;
      copy_async(scales + 32 * i, a[i]);
      a[i] += problem.a_scale_step_stride;
    }
    if (copies_b) copy_async(scales + Config::rows, b);
    b += problem.b_scale_step_stride;
    shared.full[at.stage].arrive_after_copies();
  }
}

// UE8M0 scales pass through registers, and are loaded while the stage is awaited.
template <typename Config>
__device__ void convert_scales(const HopperGemm& gemm, Shared<Config>& shared, const Tile& tile,
                               Steps steps, Cursor<Config::stages>& at) {
  constexpr int kPerLane = ceil_div(Config::rows, 32);
  const GemmProblem& problem = gemm.problem;
  int64_t of_a = a_scale_index(problem, tile, 0) + steps.first * problem.a_scale_step_stride;
  int64_t of_b = b_scale_index(problem, tile, lane() * Config::scale_columns) +
                 steps.first * problem.b_scale_step_stride;
  await_predecessor();
#pragma unroll 1
  for (int left = steps.count; left > 0; --left, at.advance()) {
    // The shuffle keeps the compiler from holding each row's offset, for which there is no room.
    const int last = from_lane(tile.rows - 1);
    StoredScale a[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      a[i] = {problem.a_scale, problem.a_scale_type,
              of_a + min(32 * i + lane(), last) * problem.a_scale_row_stride};
    }
    const StoredScale b(problem.b_scale, problem.b_scale_type, of_b);
    of_a += problem.a_scale_step_stride;
    of_b += problem.b_scale_step_stride;
    shared.empty[at.stage].wait(at.parity ^ 1);
    float* scales = shared.scales(at.stage) + lane();
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (32 * i + lane() < Config::rows) scales[32 * i] = a[i].value(problem.a_scale_type);
    }
    if (lane() < Config::b_scale_count) scales[Config::rows] = b.value(problem.b_scale_type);
    shared.full[at.stage].arrive();
  }
}

template <typename Config>
__device__ void load_scales(const HopperGemm& gemm, Shared<Config>& shared) {
  Cursor<Config::stages> at;
  for_each_job<Config>(gemm, [&](const Job& job) {
    const Steps steps = steps_of<Config>(gemm, job.share);
    if (__builtin_expect(copies_scales(gemm.problem), true)) {
      copy_scales(gemm, shared, job.tile, steps, at);
    } else {
      convert_scales(gemm, shared, job.tile, steps, at);
    }
  });
  shared.empty[at.stage].wait(at.parity ^ 1);
  shared.full[at.stage].arrive_after_copies();
  await_all_copies();
}

}  // namespace cubinet::kernels::hopper
