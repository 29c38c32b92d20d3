// The first GEMM of a layer of a few tokens, and its activation. A block takes one slab for one
// choice, and its warps divide K. An expert that several tokens chose is read once, on behalf of
// its first choice.
#include "../../activation.cuh"
#include "chosen.cuh"

namespace cubinet::kernels::experts {

// The warps that an SM holds, which the registers limit.
template <ExpertFormat Format>
inline constexpr int kGateUpWarps = Kind<Format>::scale_arrays ? 20 : 24;

// A warp's sums: for each of a lane's two tokens, its four rows.
using WarpSums = float4[2][32];
static_assert(sizeof(WarpSums) == kFewTokens * kFewSumsBytes);

// Leaves the block's sums in its first warp. The order is fixed, so the bits repeat.
__device__ inline void add_up_warps(Fragment (&sums)[2][1], int warp, int tokens) {
  extern __shared__ WarpSums of_warp[];
#pragma unroll
  for (int i = 0; i < 2; ++i)
    of_warp[warp][i][lane()] = {sums[0][0][i], sums[0][0][2 + i], sums[1][0][i], sums[1][0][2 + i]};
  __syncthreads();
  if (warp != 0) return;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (i >= tokens) break;
#pragma unroll 4
    for (int other = 1; other < blockDim.x / 32; ++other) {
      const float4 part = of_warp[other][i][lane()];
      sums[0][0][i] += part.x, sums[0][0][2 + i] += part.y;
      sums[1][0][i] += part.z, sums[1][0][2 + i] += part.w;
    }
  }
}

// The first choice of `expert` by the quad's token.
__device__ inline int choice_of_quad(const Choices& choices, int choice, int& expert) {
  constexpr int kBatch = kFewTopK / 4;
  const int token = min(quad(), choices.tokens - 1);
  const auto own = [&](int i) {
    return token * choices.top_k + min(4 * i + in_quad(), choices.top_k - 1);
  };
  int experts[kBatch + 1];
  experts_of(choices, experts, [&](int i) { return i == kBatch ? choice : own(i); });
  expert = experts[kBatch];
  int found = kNoChoice;
#pragma unroll
  for (int i = kBatch - 1; i >= 0; --i) found = experts[i] == expert ? own(i) : found;
  found = min(found, __shfl_xor_sync(kWholeWarp, found, 1));
  found = min(found, __shfl_xor_sync(kWholeWarp, found, 2));
  return quad() < choices.tokens ? found : kNoChoice;
}

// Down starts only when every block has let it, so it can read the list before this kernel ends.
__device__ inline void publish_chosen_experts(const FewGateUp& few) {
  await_predecessor();
  list_chosen_experts(few);
  __threadfence();
  __syncthreads();
  await_and_launch_dependents();
}

// One warp of each slab's block for the first choice calls this.
__device__ inline void clear_exchange(const FewGateUp& few, int slab) {
#pragma unroll 1
  for (int i = 32 * slab + lane(); i < few.exchange_bytes / 16; i += 32 * few.matrix.slabs)
    reinterpret_cast<uint4*>(few.exchange)[i] = {kNoSum, kNoSum, kNoSum, kNoSum};
}

__device__ inline void prefetch_down(const DownPrefetch& down, int expert, int slab) {
  const int64_t start = int64_t{slab} * down.block_bytes;
  if (blockIdx.y < down.first_choice || start >= down.expert_bytes || lane() != 0) return;
  const int bytes = min(down.expert_bytes - start, int64_t{down.block_bytes});
  const char* address = down.values + expert * down.expert_bytes + start;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

template <ExpertFormat Format>
__device__ void store_activations(const FewGateUp& few, int slab, const int (&rows)[2],
                                  Fragment& first, Fragment& second) {
  constexpr Element kWide = Kind<Format>::wide;
  if (few.activation.is_swiglu) {
    swiglu<kWide>(first, second);
  } else {
    activate<kWide>(few.activation, few.matrix.gated, first, second);
  }
  const int column = column_of(few.matrix, slab);
  const auto store_pairs = [&](int at, const Fragment& tile) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (rows[i] == kNoChoice) continue;
      store(few.activations + (rows[i] * few.intermediate + stored_column<Format>(at)),
            Packed<1>{pack<kWide>(tile[i], tile[2 + i])});
    }
  };
  store_pairs(column, first);
  if (!few.matrix.gated) store_pairs(column + 2, second);
}

template <ExpertFormat Format>
__device__ void multiply_slab(const FewGateUp& few, int expert, int slab, int choice, int warp) {
  using Kind = Kind<Format>;
  const ExpertMatrix& matrix = few.matrix;
  SlabCursor<Format> weights(matrix, expert, slab, warp);
  RowCursor row{few.x + quad() * few.x_stride + warp * Kind::step,
                choice == kNoChoice ? 0 : matrix.k - warp * Kind::step};
  QuadTerms<Format> terms;
  Fragment sums[2][1] = {};
#pragma unroll 1
  while (weights.step < matrix.steps) {
    multiply_step<Kind::adjacent>(matrix, weights, row, blockDim.x / 32, sums, [&] {
      if (weights.step == 0) terms.load(matrix, expert, slab);
    });
  }
  const int rows[] = {from_lane(choice, 4 * token_of_lane(0)),
                      from_lane(choice, 4 * token_of_lane(1))};
  add_up_warps(sums, warp, few.choices.tokens);
  if (warp == 1) prefetch_down(few.prefetch, expert, slab);
  if (warp != 0) return;
  terms.apply(matrix, sums);
  store_activations<Format>(few, slab, rows, sums[0][0], sums[1][0]);
}

// The grid has a row for each choice, and a column for each slab. One more column comes first, for
// the block that lists the experts.
template <ExpertFormat Format>
__global__ void __launch_bounds__(32 * kGateUpWarps<Format>, 1)
    few_gate_up(const __grid_constant__ FewGateUp few) {
  if (blockIdx.x == 0) {
    if (blockIdx.y == 0) publish_chosen_experts(few);
    return;
  }
  const int slab = blockIdx.x - 1;
  const int warp = warp_in_block();
  await_and_launch_dependents();
  int expert;
  const int choice = choice_of_quad(few.choices, blockIdx.y, expert);
  if (expert != kNoExpert && __reduce_min_sync(kWholeWarp, choice) == blockIdx.y)
    multiply_slab<Format>(few, expert, slab, choice, warp);
  if (warp == 2 && blockIdx.y == 0) clear_exchange(few, slab);
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
using cubinet::kernels::ExpertFormat;
