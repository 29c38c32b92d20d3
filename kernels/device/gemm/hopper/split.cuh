// Split-K within a cluster. The blocks deal out a tile's warps or its fragments. Each sends its
// partial sums to their owners, which add them in the order of K: no workspace, no atomics, and the
// same bits each time, also where tiles overlap. A block has only this one tile, so its stages are
// free to be an inbox.
#pragma once

#include "swapped.cuh"

namespace cubinet::kernels::hopper {

inline constexpr int kFragmentBytes = 32 * sizeof(Fragment);

template <typename Config>
__device__ void send(const Fragment& sums, uint32_t destination, uint32_t barrier) {
  const auto value = [&](int i) { return for_vector<Config>(sums[i]); };
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(destination),
      "r"(barrier), "f"(value(0)), "f"(value(1)), "f"(value(2)), "f"(value(3))
      : "memory");
}

__device__ inline void add(Fragment& sum, float4 part) {
  sum[0] += part.x, sum[1] += part.y, sum[2] += part.z, sum[3] += part.w;
}

// True if this warp owns its rows, and so now has their whole sums to write in the usual way. The
// inbox is [warp][part][fragment].
template <typename Config>
__device__ bool gather_split(const HopperGemm& gemm, Shared<Config>& shared, unsigned warp,
                             Fragment (&sums)[Config::fragments], const Tile& tile) {
  constexpr int kWarpBytes = Config::fragments * kFragmentBytes;
  static_assert(Config::rows / 16 * 5 / 4 * kWarpBytes <= Config::stages * Config::stage_bytes);
  cluster_arrive_relaxed();
  const ClusterPosition<Config> position(gemm);
  const unsigned warps = ceil_div(tile.rows, 16);
  const int owner = warp % position.split;
  const uint32_t inbox = shared.a(0) + (warp - owner) * kWarpBytes + lane() * sizeof(Fragment);
  if (threadIdx.x == 0) {
    const int owned = ceil_div<unsigned>(warps - position.part(), position.split);
    const int sent = width_of<Config>(gemm) / 8 * kFragmentBytes;
    shared.delivered.arrive_expecting(owned * (position.split - 1) * sent);
  }
  cluster_wait();
  if (warp >= warps) return false;

  if (owner != position.part()) {
    const int rank = position.rank_of(owner, position.side());
    const uint32_t place = in_block(inbox + position.part() * kWarpBytes, rank);
    const uint32_t delivered = in_block(shared.delivered.address(), rank);
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) {
      if (!uses_fragment<Config>(gemm, i)) break;
      send<Config>(sums[i], place + i * kFragmentBytes, delivered);
    }
    return false;
  }

  // The first two parts may be added in either order. A later one waits for its turn in the inbox.
  auto* parts = static_cast<float4*>(__cvta_shared_to_generic(inbox));
  if (owner > 1) {
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) {
      const auto take = [&](int j) { return for_vector<Config>(sums[i][j]); };
      parts[32 * (owner * Config::fragments + i)] = {take(0), take(1), take(2), take(3)};
      sums[i][0] = sums[i][1] = sums[i][2] = sums[i][3] = -0.0F;
    }
  }
  shared.delivered.wait_for_cluster(0);
#pragma unroll 1
  for (int part = 0; part < position.split; ++part, parts += 32 * Config::fragments) {
    if (part == owner && owner <= 1) continue;
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) add(sums[i], parts[32 * i]);
  }
  return true;
}

// Deals out the fragments, and writes those of this block. The inbox is [fragment][warp][part].
template <typename Config>
__device__ void write_split(const HopperGemm& gemm, Shared<Config>& shared, int warp,
                            const Fragment (&sums)[Config::fragments], const Tile& tile) {
  static_assert((Config::fragments + Config::max_split - 1) * Config::rows / 16 * kFragmentBytes <=
                Config::stages * Config::stage_bytes);
  cluster_arrive_relaxed();
  const ClusterPosition<Config> position(gemm);
  const unsigned warps = ceil_div(tile.rows, 16);
  const unsigned items =
      ceil_div<unsigned>(width_of<Config>(gemm) / 8 - position.part(), position.split) * warps;
  const int item_bytes = position.split * kFragmentBytes;
  const uint32_t inbox = shared.a(0) + lane() * sizeof(Fragment);
  if (threadIdx.x == 0) shared.delivered.arrive_expecting(items * item_bytes);
  cluster_wait();

  if (warp < warps) {
    uint32_t place = inbox + warp * item_bytes + position.part() * kFragmentBytes;
    int owner = 0;
#pragma unroll
    for (int i = 0; i < Config::fragments; ++i) {
      if (!uses_fragment<Config>(gemm, i)) break;
      const int rank = position.rank_of(owner, position.side());
      send<Config>(sums[i], in_block(place, rank), in_block(shared.delivered.address(), rank));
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
      add(sum, part < position.split ? parts[32 * part] : float4{});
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
