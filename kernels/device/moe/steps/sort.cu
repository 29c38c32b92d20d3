// A stable counting sort of (token, choice) pairs by expert. A block takes one expert and reads
// every id, so that blocks need neither atomics nor each other.
#include "../../../abi/moe.hpp"
#include "../../common/thread.cuh"

namespace cubinet::kernels {

// Ids of no local expert all count as `experts`, and so sort last.
template <typename Id>
__device__ int expert_at(const Sort& sort, int index) {
  const Id id = static_cast<const Id*>(sort.ids)[index];
  return id < 0 || id >= sort.experts ? sort.experts : static_cast<int>(id);
}

template <typename Id>
__device__ void place_expert(const Sort& sort, int expert) {
  constexpr int kBatch = 8;
  __shared__ int2 counts[32];
  const int warp = threadIdx.x / 32;
  const int warps = blockDim.x / 32;
  const int share = ceil_div(ceil_div(sort.count, warps), 32) * 32;
  const int begin = warp * share;
  const int end = min(begin + share, sort.count);

  int lower = 0;
  int own = 0;
#pragma unroll kBatch
  for (int i = begin + lane(); i < end; i += 32) {
    const int id = expert_at<Id>(sort, i);
    lower += id < expert;
    own += id == expert;
  }
  lower = __reduce_add_sync(kWholeWarp, lower);
  own = __reduce_add_sync(kWholeWarp, own);
  if (lane() == 0) counts[warp] = {lower, own};
  __syncthreads();
  const int2 of_warp = lane() < warps ? counts[lane()] : int2{0, 0};
  int next = __reduce_add_sync(kWholeWarp, of_warp.x + (lane() < warp ? of_warp.y : 0));
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1 && expert < sort.experts) sort.offsets[expert] = next + own;
  if (own == 0) return;

  for (int base = begin; base < end; base += 32 * kBatch) {
    bool mine[kBatch];
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const int i = base + 32 * j + lane();
      mine[j] = (expert_at<Id>(sort, min(i, end - 1)) == expert) & (i < end);
    }
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const uint32_t found = __ballot_sync(kWholeWarp, mine[j]);
      const int position = next + __popc(found & ((1U << lane()) - 1));
      if (mine[j]) sort.positions[base + 32 * j + lane()] = expert < sort.experts ? position : -1;
      next += __popc(found);
    }
  }
}

__global__ void __launch_bounds__(1024) moe_sort(const Sort sort) {
  await_and_launch_dependents();
  for (int expert = blockIdx.x; expert <= sort.experts; expert += gridDim.x) {
    if (sort.ids_type == Element::int64) {
      place_expert<int64_t>(sort, expert);
    } else {
      place_expert<int32_t>(sort, expert);
    }
  }
}

}  // namespace cubinet::kernels
