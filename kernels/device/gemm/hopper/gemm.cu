// The persistent, warp-specialised GEMM for sm_90a: producers fill a ring of stages through TMA,
// and up to three consumer warpgroups multiply out of it.
#include "../../sm90/block.cuh"
#include "epilogue.cuh"
#include "helpers.cuh"
#include "mainloop.cuh"
#include "producer.cuh"
#include "split.cuh"

namespace cubinet::kernels::hopper {

// No load reaches the rows below a short tile, but they are multiplied. Zeros draw the least
// power, which leaves the clock higher.
template <typename Config>
__device__ void zero_unused_rows(const HopperGemm& gemm, Shared<Config>& shared, int warp) {
  const int height = gemm.tiling.height;
  if (__builtin_expect(16 * warp < height || warp / 4 * 64 >= height, true)) return;
#pragma unroll 1
  for (int stage = 0; stage < Config::stages; ++stage) {
    const uint32_t rows = shared.a(stage) + 16 * warp * kStepBytes;
    auto* chunks = static_cast<uint4*>(__cvta_shared_to_generic(rows)) + lane();
#pragma unroll
    for (int i = 0; i < 16 * kStepBytes / sizeof(uint4); i += 32) chunks[i] = {};
  }
  fence_for_tma();
}

template <typename Config>
__device__ void consume(const HopperGemm& gemm, Shared<Config>& shared, int warp) {
  Mainloop<Config> mainloop(gemm, shared, warp);
  Writer<Config> writer(gemm, shared, warp);
  const int usual_steps = steps_of<Config>(gemm, {}).count;
  for (Tile tile = mainloop.next_tile(); tile.rows != kFinished; tile = mainloop.next_tile()) {
    const Share share{Config::takes_help ? unsigned(tile.group) : 0};
    if (!Config::grouped) tile.group = 0;
    const bool helped = __builtin_expect(share.helped(), false);
    const int steps = helped ? steps_of<Config>(gemm, share).count : usual_steps;
    Fragment sums[Config::fragments];
    if (warp / 4 * 64 < tile.rows) {
      mainloop.multiply(sums, steps, gemm.tiling.width);
      if constexpr (Config::scaled) steer_banks(sums, gemm.problem);
    } else {
      mainloop.skip(steps);
    }
    if constexpr (Config::takes_help) {
      if (helped && !gather_help<Config>(gemm, warp, sums, tile, share)) continue;
    }
    if constexpr (Config::max_split > 1) {
      if (gemm.split > 1) {
        if (!deals_warps(tile.rows, gemm.split)) {
          write_split(gemm, shared, warp, sums, tile);
          break;
        }
        if (!gather_split(gemm, shared, warp, sums, tile)) break;
      }
    }
    writer.write(sums, tile);
  }
  writer.finish();
}

template <typename Config>
__global__ void __launch_bounds__(Config::threads, Config::blocks)
    gemm(const __grid_constant__ HopperGemm gemm) {
  auto& shared = *static_cast<Shared<Config>*>(__cvta_shared_to_generic(dynamic_shared_address()));
  const int warp = warp_in_block();
  const int producer = warp - Config::consumer_warps;

  if (producer == 0 && elect_one()) {
    prefetch_map(gemm.b);
    prefetch_map(gemm.a);
    if (Config::stores_boxes) prefetch_map(gemm.d);
    if (is_swapped<Config>(gemm)) prefetch_map(gemm.d_rest);
  }
  if (warp == 0 && elect_one()) {
#pragma unroll
    for (int stage = 0; stage < Config::stages; ++stage) {
      shared.full[stage].init(Config::scaled ? 2 + 32 : 2);
      shared.empty[stage].init(Config::consumer_warps * ((Config::scaled ? 32 : 1) + gemm.paired));
    }
    shared.delivered.init(1);
    Barrier::publish_inits();
  }
  if constexpr (Config::scaled) {
    if (producer == 2) preset_scales(gemm, shared);
  }
  __syncthreads();
  if (gemm.paired) {
    cluster_arrive_relaxed();
    cluster_wait();
  }

  if (producer >= 0) {
    if constexpr (Config::trades_registers) {
      release_registers<Config::producer_registers>();
    }
    if (producer < 2) load_operand(gemm, shared, producer == 0);
    if constexpr (Config::scaled) {
      if (producer == 2) load_scales(gemm, shared);
    }
  } else {
    if constexpr (Config::trades_registers) {
      acquire_registers<Config::consumer_registers>();
    }
    if constexpr (!Config::grouped && Config::rows >= kLeastShortenedRows) {
      zero_unused_rows(gemm, shared, warp);
    }
    await_and_launch_dependents();
    consume(gemm, shared, warp);
    // No block may leave while another can still reach into its shared memory.
    if (gemm.paired) {
      cluster_arrive_relaxed();
      cluster_wait();
    }
  }
}

}  // namespace cubinet::kernels::hopper

// For the manifest's expressions.
using namespace cubinet::kernels::hopper;
using enum cubinet::kernels::Element;
