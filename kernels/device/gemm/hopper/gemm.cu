// The persistent, warp-specialised GEMM for sm_90a: producers fill a ring of stages through TMA,
// and one or two consumer warpgroups multiply out of it.
#include "../../sm90/block.cuh"
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "producer.cuh"
#include "split.cuh"

namespace cubinet::kernels::hopper {

template <typename Config>
__device__ void consume(const HopperGemm& gemm, Shared<Config>& shared, int warp) {
  Mainloop<Config> mainloop(gemm, shared, warp);
  Writer<Config> writer(gemm, shared, warp);
  for (Tile tile = mainloop.next_tile(); tile.rows != kFinished; tile = mainloop.next_tile()) {
    Fragment sums[Config::fragments];
    if (warp / 4 * 64 < tile.rows) {
      mainloop.multiply(sums);
      if constexpr (Config::scaled) steer_banks(sums, gemm.problem);
    } else {
      mainloop.skip();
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
