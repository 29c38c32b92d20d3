// The sizes and the shared memory of the Hopper expert kernel.
#pragma once

#include <algorithm>

#include "../../sm90/barrier.cuh"
#include "../formats/all.cuh"
#include "../schedule.cuh"

namespace cubinet::kernels::experts {

using hopper::Barrier;
using hopper::Cursor;

struct alignas(16) Task {
  Job job;
  int gemm;  // an index into `gemms`, or kNoMoreTasks
};

// Tokens is the most that a tile has, and Blocks how many blocks fit on one SM.
template <ExpertFormat Format, int Tokens, int Blocks>
struct Config : Kind<Format> {
  using Kind = experts::Kind<Format>;
  static constexpr ExpertFormat format = Format;
  static constexpr int tokens = Tokens;
  static constexpr int fragments = Tokens / 8;
  // Products take issue cycles from the widening, so a few tokens get half a unit.
  static constexpr int least_fragments = Kind::packed && Blocks > 1 ? 1 : 2;
  static constexpr int blocks = Blocks;
  static_assert(Tokens % kTokenUnit == 0);

  // Two warpgroups of consumers, a warp for each slab, hand over to one of producers.
  static constexpr int consumers = 32 * kTileSlabs;
  static constexpr int threads = consumers + 32 * 4;
  static constexpr int producer_registers = Blocks == 1 ? 56 : 48;
  static constexpr int consumer_registers = Blocks == 1 ? 224 : 96;
  static constexpr int gather_warps = 2;

  // A step of tokens is one swizzled panel of 128 bytes a row, or two.
  static constexpr int row_bytes = Kind::step * (Kind::fp8_rows ? 1 : 2);
  static constexpr int panel_bytes = Tokens * kStepBytes;
  static constexpr int slab_bytes = [] {
    if constexpr (Kind::packed) {
      return kBlockValueBytes + Kind::most_scale_bytes;
    } else {
      return kSlabRows * kStepBytes;
    }
  }();
  static constexpr int weight_bytes = kTileSlabs * slab_bytes;
  static constexpr int stage_bytes = weight_bytes + Tokens * row_bytes;
  static_assert(weight_bytes % 1024 == 0);
  // Whether the activations come by TMA, and are not gathered.
  static constexpr bool loads_boxes = Tokens % kActivationBoxRows == 0;

  // A stage's scales: BF16 for each token, then a word for each block, slab and tile.
  static constexpr int scale_count =
      Kind::fp8_rows ? Tokens / 2 + Kind::step_blocks * 2 * kTileSlabs : 0;
  static constexpr int job_slots = 8;
  // Scales of 1 follow the last stage's, as the units of a tile's results.
  static constexpr int spare_scales = Kind::packed && Kind::fp8_rows ? Tokens / 2 : 4;
  // The tokens whose activations a block quantises. An array cannot be empty.
  static constexpr int quantized_tokens = Kind::fp8_rows ? Tokens : 4;

 private:
  // The pipeline gets as many stages as fit beside the rest of Shared.
  static constexpr int kSmBytes = 228 * 1024;
  static constexpr int kReservedBytes = 1024;  // by the driver, for each block
  static constexpr int kTaskBytes = job_slots * (sizeof(Task) + 3 * sizeof(Barrier));
  static constexpr int kMaximaBytes = kTileSlabs * quantized_tokens * sizeof(uint16_t);
  static constexpr int kFactorBytes = 2 * quantized_tokens * sizeof(float);
  static constexpr int kRoom = kSmBytes / Blocks - kReservedBytes - kTaskBytes - kMaximaBytes -
                               kFactorBytes - spare_scales * sizeof(uint32_t) - 4 * sizeof(Barrier);
  static constexpr int kPerStage =
      stage_bytes + scale_count * sizeof(uint32_t) + 2 * sizeof(Barrier);
  static constexpr int kMostStages = 12;

 public:
  static constexpr int stages = std::min<int>(kRoom / kPerStage, kMostStages);

  // What is left stages results: two panels, which hold a warpgroup's part of this many tokens of
  // the second GEMM. Tiles of a few tokens are quicker to store from the registers.
  static constexpr int most_unstaged = 2 * kTokenUnit;
  static constexpr int staged_tokens =
      Tokens <= most_unstaged
          ? 0
          : std::min((kRoom - stages * kPerStage) / (2 * kStepBytes * kTokenUnit) * kTokenUnit,
                     Tokens);
  static constexpr int staged_panel_bytes = staged_tokens * kStepBytes;
  // They also hold a whole tile of gated activations, if those are FP8.
  static constexpr bool stages_activations = Kind::fp8_rows && Tokens <= 2 * staged_tokens;
};

inline constexpr int kGateUp = 0;
inline constexpr int kDown = 1;
inline constexpr int kNoMoreTasks = 2;

inline constexpr uint32_t kUnitScales = 0x3f803f80;  // two of BF16

// A job with no steps and no results. See schedule_tasks.
__device__ inline bool is_rehearsal(const Job& job) { return job.expert_tiles == 0; }

template <typename Config>
struct Shared {
  char bulk[Config::stages * Config::stage_bytes + 2 * Config::staged_panel_bytes];
  uint32_t scale_store[Config::stages * Config::scale_count + Config::spare_scales];
  uint16_t maxima[kTileSlabs][Config::quantized_tokens];  // of each token's activations, as BF16
  float factors[2][Config::quantized_tokens];             // that bring them into FP8's range
  Task tasks[Config::job_slots];
  Barrier announced[Config::job_slots];
  Barrier stored[Config::job_slots];
  Barrier retired[Config::job_slots];
  Barrier full[Config::stages];
  Barrier empty[Config::stages];
  Barrier vacant[2];  // the staging, for each warpgroup
  Barrier staged[2];

  __device__ uint32_t weights(int stage) const {
    return shared_address(bulk) + stage * Config::stage_bytes;
  }
  __device__ uint32_t tokens(int stage) const { return weights(stage) + Config::weight_bytes; }
  __device__ uint32_t staging() const { return weights(Config::stages); }
  __device__ uint32_t* scales(int stage) { return scale_store + stage * Config::scale_count; }
};

// Calls `visit` with each task that the scheduler announces, and with the task's slot.
template <typename Config, typename Visit>
__device__ __forceinline__ void for_each_task(Shared<Config>& shared, const Visit& visit) {
  for (Cursor<Config::job_slots> slot;; slot.advance()) {
    shared.announced[slot.stage].wait(slot.parity);
    const Task& task = shared.tasks[slot.stage];
    if (from_lane(task.gemm) == kNoMoreTasks) return;
    visit(task, slot);
  }
}

// The first of a job's scales, among those of one step of the activations.
__device__ inline int scales_of(const Job& job) {
  return (job.row + kScaleGap * job.expert) / 8 * 8;
}

// Where a token's scale lies from there, so that a lane reads those of two fragments at once.
__device__ inline int scale_place(int token) {
  return (token & ~14) | (token & 6) << 1 | (token & 8) >> 2;
}

}  // namespace cubinet::kernels::experts
