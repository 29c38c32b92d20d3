// A whole layer for up to 8 tokens, in two launches. Each token has its own column of the tensor
// cores' operand, so nothing is sorted, copied or quantised, and the second kernel also combines.
// An expert that several tokens chose is read once, on behalf of its first choice.
#include <cooperative_groups.h>

#include <type_traits>

#include "../activation.cuh"
#include "../choices.cuh"
#include "../row_terms.cuh"
#include "../stream.cuh"

namespace cubinet::kernels::experts {

inline constexpr int kFewRegisters = 96;

// A warp of 4-bit weights has half as many bytes in flight, and none while it widens them. So
// gate_up puts more such warps on an SM, and down asks for each step before it needs it.
template <ExpertFormat Format>
inline constexpr bool kIsFourBit = Kind<Format>::bits == 4;
template <ExpertFormat Format>
inline constexpr int kGateUpWarps = kIsFourBit<Format> ? 24 : kFewWarps;
template <ExpertFormat Format>
inline constexpr int kGateUpRegisters = kIsFourBit<Format> ? 80 : kFewRegisters;

inline constexpr int kNoChoice = 255;

// A warp's sums for a slab: each tile's fragment, lane by lane.
using SlabSums = float4[2][32];
static_assert(sizeof(SlabSums) == kFewSumsBytes);

__device__ inline void put(SlabSums& place, const Fragment (&sums)[2][1]) {
#pragma unroll
  for (int tile = 0; tile < 2; ++tile) {
    const Fragment& own = sums[tile][0];
    place[tile][lane()] = {own[0], own[1], own[2], own[3]};
  }
}

// Always in the same order, so the bits repeat.
__device__ inline void add_up(const SlabSums* parts, int count, Fragment (&sums)[2][1]) {
#pragma unroll 4
  for (int i = 1; i < count; ++i) {
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      const float4 part = parts[i][tile][lane()];
      Fragment& own = sums[tile][0];
      own[0] += part.x, own[1] += part.y, own[2] += part.z, own[3] += part.w;
    }
  }
}

// One for each warp, then one for each block of the cluster.
extern __shared__ SlabSums partial_sums[];

// Leaves the block's sums in its first warp.
__device__ inline void add_up_warps(Fragment (&sums)[2][1]) {
  put(partial_sums[threadIdx.x / 32], sums);
  __syncthreads();
  if (threadIdx.x < 32) add_up(partial_sums, blockDim.x / 32, sums);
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

// A block takes one slab for one choice, and its warps divide K. The activations get a row for
// each choice.
template <ExpertFormat Format>
__global__ void __maxnreg__(kGateUpRegisters<Format>)
    few_gate_up(const __grid_constant__ FewTokens few) {
  using Kind = Kind<Format>;
  const ExpertMatrix& matrix = few.matrix;
  const int slab = blockIdx.x;
  const int warp = warp_in_block();
  await_and_launch_dependents();
  int expert;
  const int choice = choice_of_quad(few.choices, blockIdx.y, expert);
  if (expert == kNoExpert || __reduce_min_sync(kWholeWarp, choice) != blockIdx.y) return;

  const uint16_t* row = few.in + quad() * few.in_stride;
  const int columns = choice == kNoChoice ? 0 : matrix.k;
  RowTerms<Format> terms;
  if (warp == 0) terms.load(matrix, expert, slab);
  Fragment sums[2][1] = {};
#pragma unroll 1
  for (int step = warp; step < matrix.steps; step += blockDim.x / 32) {
    SlabStep<Format> weights;
    TokenStep<Format> tokens[1];
    weights.load(matrix, expert, slab, step);
    tokens[0].load(row + step * Kind::step, columns - step * Kind::step);
    weights.multiply(tokens, sums);
  }
  add_up_warps(sums);
  if (warp != 0) return;

  terms.apply(sums[0][0], 0);
  terms.apply(sums[1][0], 1);
  activate<Kind::wide>(few.activation, matrix.gated, sums[0][0], sums[1][0]);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int to = from_lane(choice, 4 * (2 * in_quad() + i));
    if (to == kNoChoice) continue;
    store_results<Kind::wide>(few.out + to * few.out_stride + column_of(matrix, slab), matrix.gated,
                              sums[0][0], sums[1][0], i);
  }
}

// The experts that any token chose, each with what every token wants of it.
struct ChosenExperts {
  __device__ void find(const FewTokens& few) {
    const Choices& choices = few.choices;
    const int all = choices.tokens * choices.top_k;
    const int own = threadIdx.x;
    int expert[1];
    if (own < all) {
      experts_of(choices, expert, [&](int) { return own; });
      of_choice[own] = {expert[0], __float_as_int(load_float(few.weights, few.weights_type, own))};
#pragma unroll
      for (int token = 0; token < kFewTokens; ++token) {
        rows[own][token] = kNoChoice;
        weights[own][token] = 0;
      }
    }
    __syncthreads();

    int first = own;
    if (own < all && expert[0] != kNoExpert) {
#pragma unroll 8
      for (int other = own - 1; other >= 0; --other)
        first = of_choice[other].x == expert[0] ? other : first;
      // A token that chose an expert twice gets one row, with the sum of the weights.
      const int token = own / choices.top_k;
      int row = kNoChoice;
      float weight = 0;
      for (int other = (token + 1) * choices.top_k - 1; other >= token * choices.top_k; --other) {
        if (of_choice[other].x != expert[0]) continue;
        row = other;
        weight += __int_as_float(of_choice[other].y);
      }
      if (row == own) rows[first][token] = own, weights[first][token] = weight;
    }
    const bool leads = own < all && expert[0] != kNoExpert && first == own;
    const uint32_t leaders = __ballot_sync(kWholeWarp, leads);
    if (own < kFewChoices && lane() == 0) counts[own / 32] = __popc(leaders);
    __syncthreads();
    if (leads) list[count(own / 32) + __popc(leaders & ((1U << lane()) - 1))] = {expert[0], own};
    __syncthreads();
  }

  __device__ int count(int warps = kFewChoices / 32) const {
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kFewChoices / 32; ++i) sum += i < warps ? counts[i] : 0;
    return sum;
  }

  int2 list[kFewChoices];                  // an expert, and its first choice
  float weights[kFewChoices][kFewTokens];  // by that first choice
  uint8_t rows[kFewChoices][kFewTokens];
  int2 of_choice[kFewChoices];  // the expert, and the weight's bits
  int counts[kFewChoices / 32];
};

__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Brings into L2 what a warp will load for one step of a packed slab.
template <ExpertFormat Format>
__device__ void prefetch_step(const ExpertMatrix& matrix, int expert, int slab, int step) {
  constexpr int kLineBytes = 128;
  const Packing& packing = matrix.packing;
  const int start = step * packing.block_bytes;
  const int own = kLineBytes * lane();
  if (own < min(packing.block_bytes, packing.slab_bytes - start))
    prefetch_line(packed_slab(matrix, expert, slab) + start + own);
  if (step != 0) return;
  if constexpr (std::is_base_of_v<PackedRowScales, Kind<Format>>)
    prefetch_line(packed_row_scales(matrix, expert, slab));
  if (matrix.bias != nullptr)
    prefetch_line(matrix.bias + row_among_all(matrix, expert, slab, in_quad()));
}

// A cluster takes one slab of every chosen expert, and its warps divide the experts' steps.
template <ExpertFormat Format>
__global__ void __maxnreg__(kFewRegisters) few_down(const __grid_constant__ FewTokens few) {
  using Kind = Kind<Format>;
  __shared__ ChosenExperts chosen;
  const auto cluster = cooperative_groups::this_cluster();
  const int split = cluster.num_blocks();
  const int rank = cluster.block_rank();
  const ExpertMatrix& matrix = few.matrix;
  const int slab = blockIdx.y;
  const int warps = blockDim.x / 32;
  if (split > 1) cluster.barrier_arrive();

  // gate_up has awaited the router, so the choices can be read before it ends.
  chosen.find(few);
  const int experts = chosen.count();
  const auto prefetch = [&](unsigned item) {
    if constexpr (kIsFourBit<Format>) {
      if (item >= experts * matrix.steps) return;
      prefetch_step<Format>(matrix, chosen.list[item / matrix.steps].x, slab, item % matrix.steps);
    }
  };
  prefetch(rank * warps + warp_in_block());
  await_and_launch_dependents();

  Fragment sums[2][1] = {};
#pragma unroll 1
  for (unsigned item = rank * warps + warp_in_block(); item < experts * matrix.steps;
       item += split * warps) {
    const int step = item % matrix.steps;
    const auto [expert, first] = chosen.list[item / matrix.steps];
    const int row = chosen.rows[first][quad()];
    SlabStep<Format> weights;
    TokenStep<Format> tokens[1];
    RowTerms<Format> terms;
    weights.load(matrix, expert, slab, step);
    tokens[0].load(few.in + row * few.in_stride + step * Kind::step,
                   row == kNoChoice ? 0 : matrix.k - step * Kind::step);
    terms.load(matrix, expert, slab, step == 0);
    prefetch(item + split * warps);
    Fragment products[2][1] = {};
    weights.multiply(tokens, products);
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      terms.apply(products[tile][0], tile);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        // An expert's NaN must not reach the tokens that did not choose it.
        const float weight = chosen.weights[first][2 * in_quad() + i % 2];
        if (weight != 0) sums[tile][0][i] += weight * products[tile][0][i];
      }
    }
  }
  add_up_warps(sums);

  SlabSums* of_block = partial_sums + warps;
  if (split > 1) {
    cluster.barrier_wait();  // the first block has started
    if (threadIdx.x < 32) put(*cluster.map_shared_rank(of_block + rank, 0), sums);
    cluster.sync();
  }
  if (rank != 0 || threadIdx.x >= 32) return;
  add_up(of_block, split, sums);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int token = 2 * in_quad() + i;
    if (token >= few.choices.tokens) continue;
    store_results<Kind::wide>(few.out + token * few.out_stride + column_of(matrix, slab), false,
                              sums[0][0], sums[1][0], i);
  }
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
using cubinet::kernels::ExpertFormat;
