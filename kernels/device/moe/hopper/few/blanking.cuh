// Once the workspace is blank, blocks pass results through it with no fence: a reader loads a word
// until it is no longer blank. That takes one trip through L2, and a barrier would take three.
//
// A workspace may hold anything, so the blocks first blank it and agree that they have. They do
// that while their first weights are on the way.
#pragma once

#include "block.cuh"

namespace cubinet::kernels::experts::few {

// No addition gives this NaN, and no rounding gives either half of it.
inline constexpr uint32_t kBlank = 0xffffffff;

// About a minute. The kernel then fails, since something else must have written to its workspace.
inline constexpr int kMostPolls = 1 << 27;

__device__ inline void await_flags(const Blanking& blanking) {
  constexpr int kBatch = 5;  // enough for every SM
  int polls = 0;
#pragma unroll 1
  for (int base = 0; base < gridDim.x;) {
    uint64_t flags[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                   : "=l"(flags[i])
                   : "l"(blanking.flags + min(base + 32 * i + lane(), gridDim.x - 1))
                   : "memory");
    }
    bool raised = true;
    for (const uint64_t flag : flags) raised &= flag == blanking.token;
    if (__all_sync(kWholeWarp, raised)) base += 32 * kBatch;
    if (++polls == kMostPolls) hopper::fault();
  }
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
  __syncwarp();
}

// One warp of each block calls this. It arrives at `blanked` when all blocks have done their share.
__device__ inline void blank_workspace(const Blanking& blanking, hopper::Barrier& blanked) {
#pragma unroll 1
  for (int i = 32 * blockIdx.x + lane(); i < blanking.chunks; i += 32 * gridDim.x)
    reinterpret_cast<uint4*>(blanking.start)[i] = {kBlank, kBlank, kBlank, kBlank};
  if (blockIdx.x == 0 && lane() == 0) *blanking.passed = 0;
  __syncwarp();
  if (lane() == 0) {
    asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(blanking.flags + blockIdx.x),
                 "l"(blanking.token)
                 : "memory");
  }
  await_flags(blanking);

  // The last block lowers the flags, since a graph replays a launch with the same token.
  int earlier = 0;
  if (lane() == 0) {
    blanked.arrive();
    earlier = atomicAdd(blanking.passed, 1);
  }
  if (from_lane(earlier) + 1 != gridDim.x) return;
  __threadfence();
#pragma unroll 1
  for (int i = lane(); i < gridDim.x; i += 32) blanking.flags[i] = 0;
}

}  // namespace cubinet::kernels::experts::few
