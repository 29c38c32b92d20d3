// The four warps that serve the consumers: one claims tasks and loads their weights, two gather
// their tokens, and one tells other blocks when activations are in memory.
#pragma once

#include "../../gemm/hopper/tma.cuh"
#include "config.cuh"

namespace cubinet::kernels::experts {

template <typename Config>
__device__ void load_weights(const HopperExperts& experts, Shared<Config>& shared, int gemm,
                             const Job& job, int step, int stage) {
  const ExpertMatrix& matrix = experts.gemms[gemm].matrix;
  Barrier& full = shared.full[stage];
  if constexpr (Config::packed) {
    const int slabs = min(matrix.slabs - job.slab, kTileSlabs);
    const int bytes = matrix.packing.block_bytes;
    const char* block = block_of(matrix, job.expert, job.slab, step);
    full.arrive_expecting(slabs * bytes);
#pragma unroll 1
    for (int i = 0; i < slabs; ++i, block += matrix.steps * bytes) {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, "
          "[%3];" ::"r"(shared.weights(stage) + i * Config::slab_bytes),
          "l"(block), "r"(bytes), "r"(full.address())
          : "memory");
    }
  } else {
    full.arrive_expecting(Config::weight_bytes);
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      asm volatile(
          "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
          "[%0], [%1, {%2, 0, 0, %3, %4}], [%5];" ::"r"(shared.weights(stage) +
                                                        tile * Config::weight_bytes / 2),
          "l"(&experts.tiles[gemm][tile]), "r"(step * kStepBytes), "r"(job.slab), "r"(job.expert),
          "r"(full.address())
          : "memory");
    }
  }
}

// All of gate_up's jobs are claimed before any of down's, and only by blocks that are running. A
// job of down therefore never waits for a block that has no SM.
template <typename Config>
__device__ void schedule_tasks(const HopperExperts& experts, Shared<Config>& shared) {
  Cursor<Config::stages> at;
  Cursor<Config::job_slots> slot;
  const auto announce = [&](const Task& task) {
    shared.retired[slot.stage].wait(slot.parity ^ 1);
    if (lane() == 0) {
      shared.tasks[slot.stage] = task;
      shared.announced[slot.stage].arrive();
    }
    slot.advance();
  };
  int claim = 0;
  const auto claim_next = [&] {
    if (lane() == 0) claim = atomicAdd(experts.sorted.claimed, 1);
  };

  claim_next();
  int earlier = 0;
#pragma unroll 1
  for (int gemm = kGateUp; gemm <= kDown; ++gemm) {
    const ExpertMatrix& matrix = experts.gemms[gemm].matrix;
    Schedule schedule(experts.sorted, experts.gemms[gemm]);
    for (int index; (index = from_lane(claim) - earlier) < schedule.size();) {
      Job job = schedule[index];
      const int end = min(job.slab + kTileSlabs * experts.gemms[gemm].repeat, matrix.slabs);
      for (; job.slab < end; job.slab += kTileSlabs) {
        announce({job, gemm});
        // Late, so that the blocks end together, but in time to hide the claim's latency.
        const int claim_at = job.slab + kTileSlabs >= end ? max(matrix.steps - 2, 0) : -1;
#pragma unroll 1
        for (int step = 0; step < matrix.steps; ++step, at.advance()) {
          shared.empty[at.stage].wait(at.parity ^ 1);
          if (hopper::elect_one()) load_weights(experts, shared, gemm, job, step, at.stage);
          if (step == claim_at) claim_next();
        }
      }
    }
    earlier += schedule.size();
  }
  announce({{}, kNoMoreTasks});
}

__device__ inline void await_activations(const HopperExperts& experts, const Job& job) {
  const int needed = job.expert_tiles * ceil_div(experts.gemms[kGateUp].matrix.slabs, kTileSlabs);
  for (int finished = 0; finished < needed;) {
    asm volatile("ld.acquire.gpu.s32 %0, [%1];"
                 : "=r"(finished)
                 : "l"(&experts.sorted.experts[job.expert].finished)
                 : "memory");
  }
}

// It reads only `bytes`, and fills the word with zeros.
__device__ inline void copy_word(float* destination, const void* source, int bytes = 4) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(destination)),
               "l"(source), "r"(bytes)
               : "memory");
}

// The two warps take turns at runs of 8 tokens. Rows past the tile's last keep what they held:
// they reach only their own results, which are dropped.
template <typename Config>
class Gather {
 public:
  __device__ Gather(const HopperExperts& experts, const Task& task, int warp)
      : gemm_(experts.gemms[task.gemm]), rows_(from_lane(task.job.rows)), warp_(warp) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      sources_[i] =
          source_of(experts.sorted, task.gemm == kDown, task.job.row + min(token(i), rows_ - 1));
    }
    if constexpr (Config::fp8_rows) scale_gap_ = task.gemm == kDown ? kScaleGap * task.job.expert : 0;
    if constexpr (Config::weights == Element::fp8) {
      const int slab = min(task.job.slab + lane() / 2 % kTileSlabs, gemm_.matrix.slabs - 1);
      block_scales_ = block_scales_at(gemm_.matrix, task.job.expert, slab, lane() % 2);
    }
  }

  __device__ void copy(Shared<Config>& shared, int stage, int step) const {
    copy_tokens(shared.tokens(stage), step);
    if constexpr (Config::fp8_rows) copy_scales(shared.scales(stage), step);
  }

 private:
  static constexpr int kHeld = ceil_div(Config::tokens, 64);  // sources, by each lane

  __device__ int token(int held) const {
    return 64 * held + lane() / 8 * 16 + 8 * warp_ + lane() % 8;
  }

  __device__ void copy_tokens(uint32_t tile, int step) const {
    const int offset = step * Config::row_bytes + lane() % 8 * 16;
    const int length = gemm_.matrix.k * (Config::row_bytes / Config::step);
    const uint32_t pitch = gemm_.in_pitch;
#pragma unroll
    for (int unit = 0; unit < Config::tokens / 16; ++unit) {
      if (16 * unit >= rows_) break;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int in_run = 4 * half + lane() / 8;
        const int row = 16 * unit + 8 * warp_ + in_run;
        const uint32_t source = from_lane(sources_[unit / 4], unit % 4 * 8 + in_run);
        if (row >= rows_) continue;
#pragma unroll
        for (int panel = 0; panel < Config::row_bytes / kStepBytes; ++panel) {
          const bool inside = offset + panel * kStepBytes < length;
          const char* first = gemm_.in + (inside ? offset + panel * kStepBytes : 0);
          copy_chunk(tile + panel * Config::panel_bytes + row * kStepBytes +
                         (lane() % 8 ^ in_run) * 16,
                     first + uint64_t{source} * pitch, inside ? 16 : 0);
        }
      }
    }
  }

  __device__ void copy_scales(float* scales, int step) const {
    const float* of_step = gemm_.in_scales + step * gemm_.scale_step_stride + scale_gap_;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (token(i) >= rows_) continue;
      copy_word(scales + scale_place(token(i)), of_step + sources_[i] * gemm_.scale_row_stride);
    }
    const ExpertMatrix& matrix = gemm_.matrix;
    if (Config::weights != Element::fp8 || matrix.scaling != Scaling::blocks) return;
    if (warp_ == 0 || lane() >= 2 * kTileSlabs) return;
    // A UE8M0 scale comes with the bytes before it in its word.
    const int index = block_scales_ + step;
    copy_word(scales + Config::tokens + lane(),
              static_cast<const uint32_t*>(matrix.scales) + (matrix.byte_scales ? index / 4 : index),
              matrix.byte_scales ? index % 4 + 1 : 4);
  }

  const ExpertGemm& gemm_;
  int rows_;
  int warp_;
  int sources_[kHeld];
  int scale_gap_ = 0;
  int block_scales_ = 0;
};

template <typename Config>
__device__ void gather_tokens(const HopperExperts& experts, Shared<Config>& shared, int warp) {
  Cursor<Config::stages> at;
  int ready = -1;  // the expert whose activations were last seen to be complete
  for_each_task(shared, [&](const Task& task, auto) {
    if (task.gemm == kDown && task.job.expert != ready) {
      await_activations(experts, task.job);
      ready = task.job.expert;
    }
    const Gather<Config> gather(experts, task, warp);
    const int steps = experts.gemms[task.gemm].matrix.steps;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      shared.empty[at.stage].wait(at.parity ^ 1);
      gather.copy(shared, at.stage, step);
      shared.full[at.stage].arrive_after_copies();
    }
  });
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// The fence waits for the consumers' stores to land, which is why they leave it to this warp.
template <typename Config>
__device__ void retire_tasks(const HopperExperts& experts, Shared<Config>& shared) {
  for_each_task(shared, [&](const Task& task, Cursor<Config::job_slots> slot) {
    shared.stored[slot.stage].wait(slot.parity);
    if (lane() == 0 && task.gemm == kGateUp) {
      asm volatile("red.release.gpu.add.s32 [%0], 1;" ::"l"(
                       &experts.sorted.experts[task.job.expert].finished)
                   : "memory");
    }
    __syncwarp();
    if (lane() == 0) shared.retired[slot.stage].arrive();
  });
}

}  // namespace cubinet::kernels::experts
