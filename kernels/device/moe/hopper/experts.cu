// Both of a layer's GEMMs in one persistent kernel for sm_90a. It gathers each expert's tokens as
// it loads them, and activates and quantises the first GEMM's results as it stores them. A tile of
// the second GEMM waits only for its own expert, so no SM idles between the two.
#include "../../sm90/block.cuh"
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "producer.cuh"

namespace cubinet::kernels::experts {

template <typename Config>
__device__ __forceinline__ void consume(const HopperExperts& experts, Shared<Config>& shared,
                                        int warp) {
  Mainloop<Config> mainloop(shared, warp, experts.gemms[kGateUp].matrix.packing);
  Turns<Config> turns(shared, warp / 4);
  const auto run = [&](const Task& announced, auto slot) __attribute__((always_inline)) {
    const Job& job = announced.job;
    const Task task{{from_lane(job.expert), from_lane(job.row), from_lane(job.rows),
                     from_lane(job.slab), from_lane(job.expert_tiles)},
                    from_lane(announced.gemm)};
    const ExpertMatrix& matrix = experts.gemms[task.gemm].matrix;
    const int slab = min(task.job.slab + warp, matrix.slabs - 1);
    RowTerms<Config::format> terms;
    // Early, to hide their latency, as far as the mainloop leaves registers for them.
    constexpr bool kEarly = !Config::scale_arrays;
    if (kEarly) terms.load_scales(matrix, task.job.expert, slab);
    terms.prefetch_biases(matrix, task.job.expert, slab);
    Fragment sums[2][Config::fragments];
    mainloop.multiply(sums, matrix, task.job, task.gemm == kDown);
    if (!kEarly) terms.load_scales(matrix, task.job.expert, slab);
    terms.load_biases(matrix, task.job.expert, slab);
    Writer<Config>(experts, shared, turns, task, warp).write(sums, terms);
    shared.stored[slot.stage].arrive();
  };
  for_each_task(shared, run);
}

template <typename Config>
__global__ void __launch_bounds__(Config::threads, Config::blocks)
    hopper_experts(const __grid_constant__ HopperExperts experts) {
  auto& shared =
      *static_cast<Shared<Config>*>(__cvta_shared_to_generic(hopper::dynamic_shared_address()));
  const int warp = warp_in_block();
  const int producer = warp - kTileSlabs;

  if (producer == 0 && lane() < (Config::packed ? 2 : 4))
    hopper::prefetch_map(experts.tiles[lane() % 2][lane() / 2]);
  if (producer == 1 && lane() < (Config::staged_tokens == 0 ? 1 : 3))
    hopper::prefetch_map(lane() == 0 ? experts.activations : experts.outputs[lane() - 1]);
  if (warp == 0) {
    if (lane() < Config::stages) {
      shared.full[lane()].init(1 + 32 * Config::gather_warps);
      shared.empty[lane()].init(Config::consumers);
    }
    if (lane() < Config::job_slots) {
      shared.announced[lane()].init(1);
      shared.stored[lane()].init(Config::consumers);
      shared.retired[lane()].init(32);
    }
    if (lane() < 2) {
      shared.vacant[lane()].init(1);
      shared.staged[lane()].init(Config::consumers / 2);
    }
    Barrier::publish_inits();
  }
  if (threadIdx.x < Config::spare_scales) shared.scales(Config::stages)[threadIdx.x] = kUnitScales;
  __syncthreads();

  if (producer >= 0) {
    hopper::release_registers<Config::producer_registers>();
    if (producer == 0) {
      schedule_tasks(experts, shared);
    } else if (producer <= Config::gather_warps) {
      gather_tokens(experts, shared, producer - 1);
    } else {
      retire_tasks(experts, shared);
    }
  } else {
    hopper::acquire_registers<Config::consumer_registers>();
    consume(experts, shared, warp);
  }
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
using cubinet::kernels::ExpertFormat;
