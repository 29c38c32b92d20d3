// Split-K within a cluster. The blocks deal out a tile's fragments. Each sends its partial sums to
// their owners, which add them in the order of K: no workspace, no atomics, the same bits each
// time.
#pragma once

#include "swapped.cuh"

namespace cubinet::kernels::hopper {

inline constexpr int kFragmentBytes = 32 * sizeof(Fragment);

__device__ inline void send(const Fragment& values, uint32_t destination, uint32_t barrier) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(destination),
      "r"(barrier), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
      : "memory");
}

// The block has this one tile, so its stages are free to be an inbox of [fragment][warp][part].
template <typename Config>
__device__ void write_split(const HopperGemm& gemm, Shared<Config>& shared, int warp,
                            const Fragment (&sums)[Config::fragments], const Tile& tile) {
  static_assert((Config::fragments + Config::max_split - 1) * Config::rows / 16 * kFragmentBytes <=
                Config::stages * Config::stage_bytes);
  cluster_arrive_relaxed();
  const ClusterPosition<Config> position(gemm);
  const unsigned warps = ceil_div(tile.rows, 16);
  const unsigned items =
      ceil_div<unsigned>(Config::fragments - position.part(), position.split) * warps;
  const int item_bytes = position.split * kFragmentBytes;
  const uint32_t inbox = shared.a(0) + lane() * sizeof(Fragment);
  if (threadIdx.x == 0) shared.delivered.arrive_expecting(items * item_bytes);
  cluster_wait();

  if (warp < warps) {
    uint32_t place = inbox + warp * item_bytes + position.part() * kFragmentBytes;
    int owner = 0;
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) {
      const int rank = position.rank_of(owner, position.side());
      Fragment part;
#pragma unroll
      for (int j = 0; j < 4; ++j) part[j] = for_vector<Config>(sums[i][j]);
      send(part, in_block(place, rank), in_block(shared.delivered.address(), rank));
      const bool dealt_round = ++owner == position.split;
      place += dealt_round ? warps * item_bytes : 0;
      owner = dealt_round ? 0 : owner;
    }
  }

  const Output<Config> output(gemm.problem, tile);
  shared.delivered.wait_for_cluster(0);
#pragma unroll 2
  for (unsigned item = warp; item < items; item += Config::consumer_warps) {
    const auto* parts =
        static_cast<const float4*>(__cvta_shared_to_generic(inbox + item * item_bytes));
    Fragment sum = {};
#pragma unroll
    for (int part = 0; part < Config::max_split; ++part) {
      const float4 value = part < position.split ? parts[32 * part] : float4{};
      sum[0] += value.x;
      sum[1] += value.y;
      sum[2] += value.z;
      sum[3] += value.w;
    }
    const int column = 8 * (item / warps * position.split + position.part());
    const int row = item % warps * 16;
    if (is_swapped<Config>(gemm)) {
      SwappedOutput<Config>(gemm.problem, tile, row).write(sum, column);
    } else {
      if (output.scaled()) output.scale(sum, column);
      if (output.biased()) output.add_bias(sum, column);
      if (output.in_fp32()) {
        output.template write_fp32<1>(&sum, row, column);
      } else {
        output.write(sum, row, column);
      }
    }
  }
}

}  // namespace cubinet::kernels::hopper
