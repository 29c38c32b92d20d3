// The four warps that serve the consumers: one claims tasks and loads their weights, two gather
// their tokens, and one stores staged results and tells other blocks when activations are ready.
#pragma once

#include "staging.cuh"

namespace cubinet::kernels::experts {

template <typename Config>
__device__ void load_weights(const HopperExperts& experts, Shared<Config>& shared, int gemm,
                             const Job& job, int step, int stage) {
  const ExpertMatrix& matrix = experts.gemms[gemm].matrix;
  Barrier& full = shared.full[stage];
  if constexpr (Config::packed) {
    full.arrive_expecting(kTileSlabs * matrix.packing.block_bytes);
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {0, %2, %3, %4}], [%5];" ::"r"(shared.weights(stage)),
        "l"(&experts.tiles[gemm][0]), "r"(2 * step), "r"(job.slab), "r"(job.expert),
        "r"(full.address())
        : "memory");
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

  // The first epilogue would wait microseconds for its instructions, so the consumers go through it
  // while the kernel before this one runs. The other warps await that kernel through this one.
  announce({{.rows = kTokenUnit, .slab = experts.gemms[kGateUp].matrix.slabs}, kGateUp});
  await_and_launch_dependents();

  claim_next();
  int earlier = 0;
#pragma unroll 1
  for (int gemm = kGateUp; gemm <= kDown; ++gemm) {
    const ExpertMatrix& matrix = experts.gemms[gemm].matrix;
    Schedule schedule(experts.sorted, matrix);
    for (int index; (index = from_lane(claim) - earlier) < schedule.size();) {
      Job job = schedule[index];
      job.expert = from_lane(job.expert);  // which lets the copies use uniform registers
      job.slab = from_lane(job.slab);
      announce({job, gemm});
#pragma unroll 1
      for (int step = 0; step < matrix.steps; ++step, at.advance()) {
        shared.empty[at.stage].wait(at.parity ^ 1);
        if (hopper::elect_one()) load_weights(experts, shared, gemm, job, step, at.stage);
        // Late, so that the blocks end together, but in time to hide the claim's latency.
        if (step == max(matrix.steps - 2, 0)) claim_next();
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

// The activations' rows are in order already, so one lane can copy them through TMA. Rows past the
// tile's last reach only their own results.
template <typename Config>
__device__ void load_activations(const HopperExperts& experts, Shared<Config>& shared, int row,
                                 int rows, int step, int stage) {
  const int boxes = ceil_div(rows, kActivationBoxRows);
  Barrier& full = shared.full[stage];
  full.expect(boxes * kActivationBoxRows * Config::row_bytes);
#pragma unroll 1
  for (int box = 0; box < boxes; ++box) {
#pragma unroll
    for (int panel = 0; panel < Config::row_bytes / kStepBytes; ++panel) {
      hopper::load_box(
          shared.tokens(stage) + panel * Config::panel_bytes +
              box * kActivationBoxRows * kStepBytes,
          experts.activations,
          {step * Config::row_bytes + panel * kStepBytes, row + box * kActivationBoxRows, 0}, full);
    }
  }
}

// It reads only `bytes`, and fills the word with zeros.
__device__ inline void copy_word(uint32_t* destination, const void* source, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(destination)),
               "l"(source), "r"(bytes)
               : "memory");
}

// Eight lanes copy a row, so the two warps take 8 rows at a time. Rows past the tile's last repeat
// it, or keep what they held: they reach only their own results, which are dropped.
template <typename Config>
class Gather {
 public:
  __device__ Gather(const HopperExperts& experts, const Task& task, int warp)
      : first_row_(from_lane(task.job.row)),
        rows_(from_lane(task.job.rows)),
        warp_(warp),
        is_down_(from_lane(task.gemm) == kDown) {
    const ExpertGemm& gemm = experts.gemms[is_down_];
    length_ = gemm.matrix.k * (Config::row_bytes / Config::step) / 16;
    int held[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      held[i] = source_of(experts.sorted, is_down_, task.job.row + min(token(i), rows_ - 1));
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i)
      sources_[i] = from_lane(held[i / 8] * uint32_t(gemm.in_pitch / 16), i % 8 * 4 + lane() / 8);
#pragma unroll
    for (int i = Config::fragments - 1; i >= kPointers; --i) sources_[i] -= sources_[i - kPointers];
    chunks_ = reinterpret_cast<const uint4*>(gemm.in);
    tile_offset_ = from_lane(row() * kStepBytes + (lane() % 8 ^ row()) * 16, lane());

    if constexpr (Config::fp8_rows) {
      activation_scales_ = experts.activation_scales + scales_of(task.job) + 8 * lane();
#pragma unroll
      for (int i = 0; i < kHeld; ++i) x_scales_[i] = is_down_ ? 0 : experts.x_scales[held[i]];
    }
    if constexpr (Config::scale_arrays) {
      const ExpertMatrix& matrix = gemm.matrix;
      const int slab = min(task.job.slab + lane() / 2, matrix.slabs - 1);
      const int size = matrix.byte_scales ? 1 : 4;
      const bool copies = matrix.scaling == Scaling::blocks && warp == 1 && lane() < 2 * kTileSlabs;
      block_scale_ =
          reinterpret_cast<uintptr_t>(matrix.scales) +
          int64_t{Config::block_scales_at(matrix, task.job.expert, slab, lane() % 2)} * size;
      block_scale_size_ = copies ? size : 0;
      blocks_left_ = Config::blocks_along_k(matrix);
    }
  }

  __device__ void copy_next_step(const HopperExperts& experts, Shared<Config>& shared, int stage,
                                 int step, bool last) {
    if (Config::loads_boxes && is_down_) {
      if (warp_ == 0 && hopper::elect_one())
        load_activations(experts, shared, first_row_, rows_, step, stage);
    } else {
      copy_rows(shared, stage);
    }
    if constexpr (Config::fp8_rows)
      copy_scales(shared.scales(stage), experts.scales_per_step, last);
  }

 private:
  __device__ void copy_rows(Shared<Config>& shared, int stage) {
    const uint32_t tile = shared.tokens(stage) + tile_offset_;
    const uint4* pointers[kPointers];
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) {
      if ((i == 2 || i % 4 == 0) && i > 0 && rows_ <= 8 * i) break;
      const uint4*& source = pointers[i % kPointers];
      if (i < kPointers) {
        source = chunks_ + (sources_[i] + chunk_);
      } else {
        asm volatile("mad.wide.s32 %0, %1, 16, %0;" : "+l"(source) : "r"(sources_[i]));
      }
#pragma unroll
      for (int panel = 0; panel < Config::row_bytes / kStepBytes; ++panel) {
        copy_chunk(tile + panel * Config::panel_bytes + 8 * i * kStepBytes, source + 8 * panel,
                   chunk_ + 8 * panel < length_);
      }
    }
    chunk_ += Config::row_bytes / 16;
  }

  // A copy holds the registers of its address until it has read them, and ptxas would use the same
  // ones for all. So several pointers take turns, and each moves on from where it was.
  static constexpr int kPointers = 4;
  static constexpr int kHeld = ceil_div(Config::tokens, 64);  // tokens that a lane looks up

  __device__ int row() const { return 4 * warp_ + lane() / 8; }
  __device__ int token(int held) const {
    return 64 * held + lane() / 4 * 8 + 4 * warp_ + lane() % 4;
  }

  // x's scales are needed only after the last step.
  __device__ void copy_scales(uint32_t* scales, int64_t per_step, bool last) {
    if (is_down_) {
      if (warp_ == 0 && lane() / 2 * kTokenUnit < rows_)
        copy_chunk(shared_address(scales + 4 * lane()), activation_scales_, true);
      activation_scales_ += per_step;
    } else if (last) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (token(i) < rows_)
          reinterpret_cast<uint16_t*>(scales)[scale_place(token(i))] = x_scales_[i];
      }
      __threadfence_block();  // the arrival that follows waits only for copies
    }
    if constexpr (Config::scale_arrays) {
      // A UE8M0 scale comes with the bytes before it in its word.
#pragma unroll
      for (int block = 0; block < Config::step_blocks; ++block) {
        if (block_scale_size_ != 0 && (block == 0 || block < blocks_left_)) {
          copy_word(scales + Config::tokens / 2 + block * 2 * kTileSlabs + lane(),
                    reinterpret_cast<const void*>(block_scale_ / 4 * 4),
                    block_scale_ % 4 + block_scale_size_);
        }
        block_scale_ += block_scale_size_;
      }
      blocks_left_ -= Config::step_blocks;
    }
  }

  int first_row_;
  int rows_;
  int warp_;
  bool is_down_;
  uint32_t tile_offset_;
  // These count chunks of 16 bytes, so that a source takes one register.
  const uint4* chunks_;
  uint32_t length_;
  uint32_t chunk_ = lane() % 8;
  uint32_t sources_[Config::fragments];  // after the first kPointers, how far a pointer moves
  uint16_t x_scales_[kHeld];
  const uint16_t* activation_scales_;
  uintptr_t block_scale_;
  int block_scale_size_;
  int blocks_left_;
};

template <typename Config>
__device__ void gather_tokens(const HopperExperts& experts, Shared<Config>& shared, int warp) {
  Cursor<Config::stages> at;
  int ready = -1;  // the expert whose activations were last seen to be complete
  for_each_task(shared, [&](const Task& task, auto) {
    if (is_rehearsal(task.job)) return;
    if (task.gemm == kDown && task.job.expert != ready) {
      await_activations(experts, task.job);
      if (Config::loads_boxes) asm volatile("fence.proxy.async.global;" ::: "memory");
      ready = task.job.expert;
    }
    Gather<Config> gather(experts, task, warp);
    const int steps = experts.gemms[from_lane(task.gemm)].matrix.steps;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      shared.empty[at.stage].wait(at.parity ^ 1);
      gather.copy_next_step(experts, shared, at.stage, step, step + 1 == steps);
      shared.full[at.stage].arrive_after_copies();
    }
  });
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// The fence waits for the consumers' stores to land, which is why they leave it to this warp.
template <typename Config>
__device__ void retire_tasks(const HopperExperts& experts, Shared<Config>& shared) {
  uint32_t parity = 0;
  for_each_task(shared, [&](const Task& task, Cursor<Config::job_slots> slot) {
    if (is_staged<Config>(experts, task)) {
      if (lane() == 0) store_staged(experts, shared, task, parity);
      __syncwarp();
      parity ^= 1;
    }
    shared.stored[slot.stage].wait(slot.parity);
    if (lane() == 0 && task.gemm == kGateUp && !is_rehearsal(task.job)) {
      asm volatile("red.release.gpu.add.s32 [%0], 1;" ::"l"(
                       &experts.sorted.experts[task.job.expert].finished)
                   : "memory");
    }
    shared.retired[slot.stage].arrive();
  });
}

}  // namespace cubinet::kernels::experts
