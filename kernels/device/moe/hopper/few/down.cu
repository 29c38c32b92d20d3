// The second GEMM of a layer of a few tokens, which also combines. The same slab of all chosen
// experts is one long sequence of steps, and each warp takes an equal part of one such sequence.
// The order of the additions depends only on the sizes and the choices, so the bits repeat.
#include "common.cuh"

namespace cubinet::kernels::experts {

// The most in a block, of which an SM holds one. The registers set the limit.
template <ExpertFormat Format>
inline constexpr int kDownWarps = Kind<Format>::packed         ? 24
                                  : Kind<Format>::scale_arrays ? 16
                                                               : 20;

// A warp's weighted sums for its slab. A token has the first row of each quad, then the second, and
// so on.
using PartSums = float[kFewTokens][kSlabRows];

__device__ inline int operator/(int value, Divisor divisor) { return divisor.into(value); }

// gate_up wrote the list before it let this kernel start. L1 may hold an earlier layer's.
__device__ inline void copy_list(const FewDown& few, ChosenExpert* chosen) {
#pragma unroll 1
  for (int i = threadIdx.x; i < few.choices * int{sizeof(ChosenExpert) / 16}; i += blockDim.x)
    reinterpret_cast<int4*>(chosen)[i] = __ldcg(reinterpret_cast<const int4*>(few.chosen) + i);
  __syncthreads();
}

// It awaits gate_up only when the first weights are on their way.
template <ExpertFormat Format>
__device__ void multiply_part(const FewDown& few, const ChosenExpert* chosen, int slab, int part,
                              Fragment (&sums)[2][1]) {
  using Kind = Kind<Format>;
  constexpr SlabOrder kOrder = kUngatedOrder;
  ExpertMatrix matrix = few.matrix;
  matrix.order = kOrder;  // as it is anyway, but now the compiler knows

  const int experts = from_lane(chosen[0].count);
  const auto start = [&](int of_part, int whole) -> int {
    return __umulhi(of_part * few.fraction, 2 * whole);
  };
  const int rank = start(part, experts);
  const int begin = start(part, experts * matrix.steps);
  int left = slab < matrix.slabs ? start(part + 1, experts * matrix.steps) - begin : 0;
  int step = begin - rank * matrix.steps;
  bool awaited = false;
#pragma unroll 1
  for (const ChosenExpert* expert = chosen + rank; left > 0; ++expert, step = 0) {
    const uint16_t index = expert->index;
    const int choice = expert->rows[quad()];
    SlabCursor<Format> weights(matrix, index, slab, step);
    RowCursor row{few.activations + static_cast<unsigned>(choice * matrix.k + step * Kind::step),
                  choice == kNoChoice ? 0 : matrix.k - step * Kind::step};
    QuadTerms<Format> terms;
    terms.load(matrix, index, slab, step == 0);
    const int end = min(matrix.steps, step + left);
    left -= end - step;
    Fragment products[2][1] = {};
#pragma unroll 1
    do {
      multiply_step<kStoredAdjacent<Format>>(matrix, weights, row, 1, products, [&] {
        if (!awaited) await_and_launch_dependents();
        awaited = true;
      });
    } while (weights.step < end);
    terms.apply(matrix, products);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      // An expert's NaN must not reach the tokens that did not choose it.
      const float weight = expert->weights[token_of_lane(i % 2)];
      if (weight != 0) sums[i / 4][0][i % 4] += weight * products[i / 4][0][i % 4];
    }
  }
  if (!awaited) await_and_launch_dependents();
}

// Adds up one sum of the blocks that share a slab, in a binary tree. Two that meet both swap their
// sums into one place, and whichever finds the other's there goes on with the total. So no block
// waits for another. Returns whether this one has the total of all.
__device__ inline bool add_up_blocks(const FewDown& few, int slab, int token, float& sum) {
  const int first = slab * few.parts / few.by_warps;
  const int last = ((slab + 1) * few.parts - 1) / few.by_warps;
#pragma unroll 1
  for (int width = 1; width <= last - first; width *= 2) {
    const int meeting = first + (((blockIdx.x - first) | width) & -width);
    if (meeting > last) continue;
    const float other =
        atomicExch(few.exchange + ((meeting * few.tokens + token) * kSlabRows + lane()), sum);
    if (__float_as_uint(other) == kNoSum) return false;
    sum += other;
  }
  return true;
}

// A warp takes one token of one of the block's slabs, and a lane one row.
template <ExpertFormat Format>
__device__ void store_sums(const FewDown& few, const PartSums* of_warp, int warp) {
  const int warps = blockDim.x / 32;
  const int first_warp = blockIdx.x * warps;
  const int first_slab = first_warp / few.by_parts;
  const int slabs = min((first_warp + warps - 1) / few.by_parts + 1, few.matrix.slabs) - first_slab;
#pragma unroll 1
  for (unsigned job = warp; job < slabs * kFewTokens; job += warps) {
    const int slab = first_slab + job / kFewTokens;
    const int token = job % kFewTokens;
    if (token >= few.tokens) continue;
    const int first = max(slab * few.parts - first_warp, 0);
    const int end = min((slab + 1) * few.parts - first_warp, warps);
    const uint32_t of_slab = (1U << end) - (1U << first);
    float sum = 0;
#pragma unroll
    for (int other = 0; other < kDownWarps<Format>; ++other) {
      const float part = of_warp[other][token][lane()];
      if (of_slab >> other & 1) sum += part;
    }
    if (!add_up_blocks(few, slab, token, sum)) continue;
    const int column = slab * kSlabRows + lane() % 8 * 4 + lane() / 8;
    few.out[token * few.out_stride + column] = pack<Kind<Format>::wide>(sum, 0);
  }
}

template <ExpertFormat Format>
__global__ void __launch_bounds__(32 * kDownWarps<Format>, 1)
    few_down(const __grid_constant__ FewDown few) {
  __shared__ ChosenExpert chosen[kFewChoices];
  __shared__ __align__(16) PartSums of_warp[kDownWarps<Format>];
  const int warp = warp_in_block();
  const int in_grid = blockIdx.x * (blockDim.x / 32) + warp;
  const int slab = in_grid / few.by_parts;
  copy_list(few, chosen);
  Fragment sums[2][1] = {};
  multiply_part<Format>(few, chosen, slab, in_grid - slab * few.parts, sums);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (token_of_lane(i % 2) < few.tokens)
      of_warp[warp][token_of_lane(i % 2)][i / 2 * 8 + quad()] = sums[i / 4][0][i % 4];
  }
  __syncthreads();
  store_sums<Format>(few, of_warp, warp);
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
using cubinet::kernels::ExpertFormat;
