// Repacks matrices from a checkpoint's layout. A warp takes one slab of one expert.
#include "formats/all.cuh"

namespace cubinet::kernels::experts {

template <ExpertFormat Format>
__global__ void __launch_bounds__(1024) pack_experts(const __grid_constant__ PackExperts pack) {
  await_and_launch_dependents();
  const int64_t warps = gridDim.x * (blockDim.x / 32);
  const int64_t slabs = pack.matrix.slabs;
  for (int64_t job = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; job < pack.experts * slabs;
       job += warps) {
#pragma unroll 1
    for (int index = 0; index < 4; ++index)
      Kind<Format>::pack_row(RowPacker(pack, job / slabs, job % slabs, index));
  }
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using cubinet::kernels::ExpertFormat;
using cubinet::kernels::experts::pack_experts;
