// Split-K through the workspace. Each warp of a helper leaves its partial sums there and raises a
// flag. The same warp of the tile's owner adds them to its own, in the order of K, so the bits are
// the same each time.
//
// Helpers wait for no other block, and have lower numbers than owners, so they start first. The
// kernel therefore ends however few of its blocks are resident at once.
#pragma once

#include "split.cuh"

namespace cubinet::kernels::hopper {

// One warp's place in the workspace, for one part of one tile.
template <typename Config>
class Mailbox {
 public:
  using Sums = Fragment[Config::fragments];

  __device__ Mailbox(const HopperGemm& gemm, int tile, int part, int warp)
      : gemm_(gemm), index_((tile * gemm.help.parts + part) * Config::consumer_warps + warp) {}

  __device__ void post(const Sums& sums) const {
    float4* to = values();
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) {
      const auto value = [&](int j) { return for_vector<Config>(sums[i][j]); };
      if (uses_fragment<Config>(gemm_, i))
        __stcg(to + 32 * i, {value(0), value(1), value(2), value(3)});
    }
    __syncwarp();
    if (lane() != 0) return;
    asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(flag()), "l"(gemm_.help.token)
                 : "memory");
  }

  // It lowers the flag again, since a graph replays a launch with the same token.
  __device__ void collect(Sums& sums) const {
    for (int polls = 0; !raised(); ++polls) {
      if (polls == kMostPolls) fault();
    }
    __syncwarp();
    const float4* from = values();
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) {
      add(sums[i], uses_fragment<Config>(gemm_, i) ? __ldcg(from + 32 * i) : float4{});
    }
    if (lane() == 0) *flag() = 0;
  }

 private:
  // Many seconds. Only another writer of the same workspace can make a wait that long.
  static constexpr int kMostPolls = 1 << 26;

  __device__ uint64_t* flag() const { return gemm_.help.flags + index_; }
  __device__ float4* values() const {
    return reinterpret_cast<float4*>(gemm_.help.sums) + index_ * Config::fragments * 32 + lane();
  }

  __device__ bool raised() const {
    uint64_t value;
    asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(flag()) : "memory");
    return value == gemm_.help.token;
  }

  const HopperGemm& gemm_;
  int index_;
};

// True if this block owns the tile, and so now has its whole sums to write in the usual way.
template <typename Config>
__device__ bool gather_help(const HopperGemm& gemm, int warp, Fragment (&sums)[Config::fragments],
                            const Tile& tile, Share share) {
  if (16 * warp >= tile.rows) return false;
  if (share.part() < gemm.help.parts) {
    Mailbox<Config>(gemm, share.tile(), share.part(), warp).post(sums);
    return false;
  }
#pragma unroll 1
  for (int part = 0; part < gemm.help.parts; ++part) {
    Mailbox<Config>(gemm, share.tile(), part, warp).collect(sums);
  }
  return true;
}

}  // namespace cubinet::kernels::hopper
