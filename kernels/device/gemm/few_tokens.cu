// A few BF16 tokens times FP8 weights with 128x128 scales, for any GPU from 8.0. The weights go
// from memory straight into registers and are widened there, so no launch has to quantise the
// tokens.
//
// A block takes 16 rows of the weights, and its warps divide K. A warp runs only a few hundred
// instructions, and each hundred costs 0.3 us. Hence the 32-bit offsets and the whole tiles.
#include "../../abi/linear.hpp"
#include "../moe/formats/e4m3.cuh"
#include "../moe/mma.cuh"

namespace cubinet::kernels::experts {

// A lane's part of 128 columns, of which it has 16 neighbours in each half: of two rows of weights,
// and of its quad's token in each group.
template <int Groups>
struct LinearStep {
  __device__ void load(const Linear& linear, unsigned step) {
    const unsigned quad = threadIdx.x / 4 % 8;
    const unsigned column = step * kScaleBlock + threadIdx.x % 4 * 16;
#pragma unroll
    for (unsigned i = 0; i < 2; ++i) {
      const unsigned row = blockIdx.x * kLinearRows + 8 * i + quad;
      const char* start = linear.weights + (row * linear.weights_stride + column);
      weights[i][0] = load_past_l1<4>(start);
      weights[i][1] = load_past_l1<4>(start + 64);
    }
#pragma unroll
    for (unsigned group = 0; group < Groups; ++group) {
      const unsigned token = min(group * kLinearTokens + quad, linear.tokens - 1);
      const uint16_t* start = linear.x + (token * linear.x_stride + column);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        tokens[group][i] = kernels::load<4>(start + i / 2 * 64 + i % 2 * 8);
    }
    scale = linear.scales[blockIdx.x / (kScaleBlock / kLinearRows) * linear.steps + step];
  }

  __device__ void multiply(Fragment (&sums)[Groups]) const {
    Fragment products[Groups] = {};
#pragma unroll
    for (int word = 0; word < 8; ++word) {
      const uint32_t upper = weights[0][word / 4].word[word % 4];
      const uint32_t lower = weights[1][word / 4].word[word % 4];
      const uint32_t widened[] = {e4m3_pair(upper, 0), e4m3_pair(lower, 0), e4m3_pair(upper, 1),
                                  e4m3_pair(lower, 1)};
#pragma unroll
      for (int group = 0; group < Groups; ++group) {
        mma<Element::bf16>(products[group], widened, operand(group, 2 * word),
                           operand(group, 2 * word + 1));
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * Groups; ++i)
      sums[i / 4][i % 4] += scale * kHalfOfFp8Shift * products[i / 4][i % 4];
  }

  __device__ uint32_t operand(int group, int index) const {
    const auto pair = as_pair<Element::bf16>(tokens[group][index / 4].word[index % 4]);
    return as_word<Element::bf16>(__hmul2(pair, __float2bfloat162_rn(kHalfOfFp8Shift)));
  }

  Packed<4> weights[2][2];
  Packed<4> tokens[Groups][4];
  float scale;
};

// A thread takes one result, and always adds the warps' sums in the same order.
template <int Groups, int Warps>
__device__ void add_up_and_store(const Linear& linear, const Fragment (&sums)[Groups]) {
  constexpr unsigned kResults = kLinearRows * kLinearTokens;  // of a group
  static_assert(Groups * kResults <= 32 * Warps);
  __shared__ float4 of_warps[Warps][Groups][32];
#pragma unroll
  for (int group = 0; group < Groups; ++group) {
    const Fragment& own = sums[group];
    of_warps[threadIdx.x / 32][group][lane()] = {own[0], own[2], own[1], own[3]};
  }
  const unsigned i = threadIdx.x;
  const unsigned row = blockIdx.x * kLinearRows + i % 2 * 8 + i / 16 % 8;
  const unsigned token = i / kResults * kLinearTokens + i / 2 % 8;
  __syncthreads();
  if (token >= linear.tokens) return;
  float sum = 0;
#pragma unroll
  for (const auto& part : of_warps) sum += reinterpret_cast<const float*>(part)[i];
  if (linear.bias != nullptr) sum += unpack<Element::bf16>(linear.bias[row]).x;
  linear.out[token * linear.out_stride + row] = pack<Element::bf16>(sum, 0);
}

template <int Tokens, int Warps, int Blocks>
__global__ void __launch_bounds__(32 * Warps, Blocks)
    linear_few_tokens(const __grid_constant__ Linear linear) {
  constexpr int kGroups = Tokens / kLinearTokens;
  await_and_launch_dependents();
  Fragment sums[kGroups] = {};
#pragma unroll 1
  for (unsigned step = threadIdx.x / 32; step < linear.steps; step += Warps) {
    LinearStep<kGroups> operands;
    operands.load(linear, step);
    __syncwarp();  // or the compiler puts some loads after the first products
    operands.multiply(sums);
  }
  add_up_and_store<kGroups, Warps>(linear, sums);
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
