// Results that pass through shared memory, so that TMA stores them while the next tile is
// multiplied. An SM sends only 32 bytes a cycle, so storing takes as long as a few steps.
//
// In the second GEMM the warpgroups take turns at the one buffer. They thereby fall out of step,
// and then one multiplies while the other stores. In the first GEMM they fill it together.
#pragma once

#include "../../sm90/tma.cuh"
#include "config.cuh"

namespace cubinet::kernels::experts {

template <typename Config>
__device__ bool is_staged(const HopperExperts& experts, const Task& task) {
  if (Config::staged_tokens == 0 || task.job.rows <= Config::most_unstaged) return false;
  return task.gemm == kDown || (Config::stages_activations && experts.gemms[kGateUp].matrix.gated);
}

// A warpgroup's turns at the buffer.
template <typename Config>
class Turns {
 public:
  __device__ Turns(Shared<Config>& shared, int warpgroup)
      : shared_(shared), warpgroup_(warpgroup), parity_(warpgroup == 0) {}

  __device__ void take() {
    shared_.vacant[warpgroup_].wait(parity_);
    parity_ ^= 1;
  }

  // The second warpgroup must then meet the first.
  __device__ void take_together() {
    if (warpgroup_ == 0) take();
  }

  __device__ void give() const {
    hopper::fence_for_tma();
    shared_.staged[warpgroup_].arrive();
  }

 private:
  Shared<Config>& shared_;
  int warpgroup_;
  uint32_t parity_;
};

// Stores the first `rows` of a box that is `height` tall. The map's second dimension is as long as
// the box, so starting within it clips the box. Its third moves the box by whole rows.
__device__ inline void store_rows(uint32_t source, const TensorMap& map, int height, int byte,
                                  int row, int rows) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];" ::"l"(&map),
      "r"(source), "r"(byte), "r"(height - rows), "r"(row + rows)
      : "memory");
}

// One lane calls this for each staged task. It returns when any activations are in memory.
template <typename Config>
__device__ void store_staged(const HopperExperts& experts, Shared<Config>& shared, const Task& task,
                             uint32_t parity) {
  const Job& job = task.job;
  if (Config::stages_activations && task.gemm == kGateUp) {
    for (Barrier& staged : shared.staged) staged.wait(parity);
    store_rows(shared.staging(), experts.outputs[kGateUp], Config::tokens, job.slab * kSlabRows / 2,
               job.row, job.rows);
    hopper::commit_stores();
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
    return shared.vacant[0].arrive();
  }
#pragma unroll 1
  for (int warpgroup = 0; warpgroup < 2; ++warpgroup) {
    shared.staged[warpgroup].wait(parity);
#pragma unroll
    for (int panel = 0; panel < 2; ++panel) {
      store_rows(shared.staging() + panel * Config::staged_panel_bytes, experts.outputs[kDown],
                 Config::staged_tokens, (job.slab + 4 * warpgroup + 2 * panel) * 2 * kSlabRows,
                 job.row, min(job.rows, Config::staged_tokens));
    }
    hopper::commit_stores();
    hopper::await_stores<0>();
    shared.vacant[1 - warpgroup].arrive();
  }
}

}  // namespace cubinet::kernels::experts
