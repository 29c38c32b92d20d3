// Both of a layer's GEMMs in one persistent kernel for sm_90a. It gathers each expert's tokens as
// it loads them, and activates and quantises the first GEMM's results as it stores them. A tile of
// the second GEMM waits only for its own expert, so no SM idles between the two.
#include "../../sm90/block.cuh"
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "producer.cuh"

namespace cubinet::kernels::experts {

// An SM stores a tile no faster than it multiplies a short one. If the warpgroups take turns at
// storing, they fall out of step, and then one multiplies while the other stores.
class Turns {
 public:
  __device__ explicit Turns(int warp) : warpgroup_(warp / 4) {
    if (warpgroup_ == 1) give();
  }
  __device__ void take() const {
    if (warpgroup_ == 0) asm volatile("bar.sync 2, 256;" ::: "memory");
    if (warpgroup_ == 1) asm volatile("bar.sync 3, 256;" ::: "memory");
  }
  __device__ void give() const {
    if (warpgroup_ == 0) asm volatile("bar.arrive 3, 256;" ::: "memory");
    if (warpgroup_ == 1) asm volatile("bar.arrive 2, 256;" ::: "memory");
  }

 private:
  int warpgroup_;
};

template <typename Config>
__device__ __forceinline__ void consume(const HopperExperts& experts, Shared<Config>& shared,
                                        int warp) {
  Mainloop<Config> mainloop(shared, warp, experts.gemms[kGateUp].matrix.packing);
  const Turns turns(warp);
  for_each_task(
      shared, [&](const Task& announced,
                  Cursor<Config::job_slots> slot) __attribute__((always_inline)) {
        const Task task{{from_lane(announced.job.expert), from_lane(announced.job.row),
                         from_lane(announced.job.rows), from_lane(announced.job.slab)},
                        from_lane(announced.gemm)};
        const ExpertMatrix& matrix = experts.gemms[task.gemm].matrix;
        RowTerms<Config::format> terms;
        const auto load_terms = [&] {
          terms.load(matrix, task.job.expert, min(task.job.slab + warp, matrix.slabs - 1));
        };
        // Early, to hide their latency, if the mainloop leaves registers for them.
        constexpr bool kEarly = !Config::scale_arrays;
        if (kEarly) load_terms();
        Fragment sums[2][Config::fragments];
        mainloop.multiply(sums, matrix, task.job, task.gemm == kDown);
        if (!kEarly) load_terms();
        const bool in_turn = from_lane(task.gemm == kDown && task.job.rows > 2 * kTokenUnit);
        if (in_turn) turns.take();
        Writer<Config>(experts, shared, task, warp).write(sums, terms);
        if (in_turn) turns.give();
        shared.stored[slot.stage].arrive();
      });
  if (warp < 4) turns.take();  // so that no arrival is left over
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
    Barrier::publish_inits();
  }
  __syncthreads();

  if (producer >= 0) {
    hopper::release_registers<Config::producer_registers>();
    await_and_launch_dependents();
    if (producer == 0) {
      schedule_tasks(experts, shared);
    } else if (producer <= Config::gather_warps) {
      gather_tokens(experts, shared, producer - 1);
    } else {
      retire_tasks(experts, shared);
    }
  } else {
    hopper::acquire_registers<Config::consumer_registers>();
    await_and_launch_dependents();
    consume(experts, shared, warp);
  }
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
using cubinet::kernels::ExpertFormat;
