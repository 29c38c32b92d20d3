// A whole layer of a few tokens, with one block on each SM. A worker goes from its part of the
// first GEMM straight to its part of the second, and waits only for the activations that it needs.
// Blocks thus wait for each other, so the launch is cooperative. The order of the additions depends
// only on the sizes, the grid and the choices, so the bits repeat.
//
// With so little work, every instruction before the first load, between the GEMMs or after the last
// product shows in the time of the layer.
#include "../../../sm90/block.cuh"
#include "chosen.cuh"
#include "down.cuh"
#include "gate_up.cuh"

namespace cubinet::kernels::experts::few {

template <ExpertFormat Format>
__device__ void serve(const FewTokens& few, Shared<Format>& shared, int service_warp) {
  await_and_launch_dependents();
  if (service_warp == 0) blank_workspace(few.blanking, shared.blanked);
  if (service_warp == 1 && hopper::elect_one()) copy_x(few, shared);
  if (service_warp == 2) load_routing_weights(few, shared);
  if (service_warp == 3) plan_down(few, shared);
}

template <ExpertFormat Format>
__device__ void work(const FewTokens& few, Shared<Format>& shared, int warp) {
  if (warp < kFewChoices / 32) {
    list_chosen(few, shared);
  } else {
    await_and_launch_dependents();
  }
  // An owner starts on down later than the other workers, but then finds its weights in L2.
  GateUp<Format>(few, shared, warp).run([&] { prefetch_down(few.down, shared, warp); });
  multiply_down(few, shared, warp);
  store_sums(few, shared, warp);
}

template <ExpertFormat Format>
__global__ void __launch_bounds__(Warps<Format>::threads, 1)
    few_tokens(const __grid_constant__ FewTokens few) {
  using Warps = Warps<Format>;
  auto& shared =
      *static_cast<Shared<Format>*>(__cvta_shared_to_generic(hopper::dynamic_shared_address()));
  const int warp = warp_in_block();
  clear_list(few.choices, shared);
  pad_x(few, shared, warp);
  if (warp == Warps::workers && hopper::elect_one()) shared.init_barriers();
  __syncthreads();
  if (warp >= Warps::workers) {
    hopper::release_registers<Warps::service_registers>();
    serve(few, shared, warp - Warps::workers);
  } else {
    hopper::acquire_registers<Warps::worker_registers>();
    work(few, shared, warp);
  }
}

}  // namespace cubinet::kernels::experts::few

// For the manifest's expressions.
using namespace cubinet::kernels::experts::few;
using cubinet::kernels::ExpertFormat;
