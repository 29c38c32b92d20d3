// All that comes before the experts, in one launch: the first blocks sort the choices by expert,
// and any others quantise x. No row is copied, since the GEMM gathers them.
//
// The order within an expert varies from run to run. A row's result does not depend on it.
#include "choices.cuh"
#include "fp8_rows.cuh"
#include "fp8_tokens.cuh"
#include "slab.cuh"

namespace cubinet::kernels::experts {

// Replaces each value with its sum over the block's earlier threads.
template <int Count>
__device__ void exclusive_sums(int (&values)[Count]) {
  __shared__ int of_warp[Count][32];
  const int warp = threadIdx.x / 32;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const int within = inclusive_sum(values[i]);
    if (lane() == 31) of_warp[i][warp] = within;
    values[i] = within - values[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Count; ++i)
    values[i] += __reduce_add_sync(kWholeWarp, lane() < warp ? of_warp[i][lane()] : 0);
}

// Calls `visit(choice, expert)` for this thread's part of a range, with several loads in flight.
template <typename Visit>
__device__ void for_each_choice(const Choices& choices, int begin, int end, const Visit& visit) {
  constexpr int kBatch = 8;
  for (int base = begin + threadIdx.x; base < end; base += kBatch * blockDim.x) {
    int experts[kBatch];
    experts_of(choices, experts, [&](int i) { return min(base + i * int(blockDim.x), end - 1); });
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (base + i * blockDim.x < end) visit(base + i * blockDim.x, experts[i]);
    }
  }
}

// A block places one share of the choices. It counts them all, so that it needs no other block.
__device__ inline void sort(const Prepare& prepare) {
  extern __shared__ int counters[];
  const Choices& choices = prepare.choices;
  const SortedChoices& sorted = prepare.sorted;
  int* earlier = counters;  // than this share; then each expert's next row
  int* later = counters + choices.experts;
  for (int i = threadIdx.x; i < 2 * choices.experts; i += blockDim.x) counters[i] = 0;
  __syncthreads();
  await_and_launch_dependents();

  const int count = choices.tokens * choices.top_k;
  const int share = ceil_div(count, prepare.sort_blocks);
  const int begin = blockIdx.x * share;
  for_each_choice(choices, 0, count, [&](int choice, int expert) {
    if (expert != kNoExpert) atomicAdd((choice < begin ? earlier : later) + expert, 1);
  });
  __syncthreads();

  const int own = ceil_div<int>(choices.experts, blockDim.x);
  const int first = threadIdx.x * own;
  const int last = min(first + own, choices.experts);
  int ends[3] = {};  // of the rows, and of both lists of tiles
  const auto add = [&](int rows) {
    const int tiles = ceil_div(rows, sorted.tile_tokens);
    ends[0] += rows;
    ends[1] += rows > sorted.light_rows ? 0 : tiles;
    ends[2] += rows > sorted.light_rows ? tiles : 0;
  };
  for (int e = first; e < last; ++e) add(earlier[e] + later[e]);
  exclusive_sums(ends);
  for (int e = first; e < last; ++e) {
    const int start = ends[0];
    const int rows = earlier[e] + later[e];
    add(rows);
    if (blockIdx.x == 0) sorted.experts[e] = {start, rows, {ends[1], ends[2]}, 0};
    earlier[e] += start;
  }
  if (blockIdx.x == 0 && threadIdx.x == 0) *sorted.claimed = 0;
  __syncthreads();

  for_each_choice(choices, begin, min(begin + share, count), [&](int choice, int expert) {
    const int row = expert == kNoExpert ? -1 : atomicAdd(earlier + expert, 1);
    prepare.positions[choice] = row;
    if (row < 0) return;
    *reinterpret_cast<int32_t*>(sorted.tokens + row * sorted.tokens_pitch) = choice / choices.top_k;
  });
}

// A team of warps takes a token. It reads the row twice, the second time from L1.
__device__ inline void quantize_tokens(const Prepare& prepare) {
  constexpr int kColumns = 8;  // in a load
  __shared__ uint32_t maxima[32];
  const int team = prepare.token_threads;
  const int teams = blockDim.x / team;
  const int first = threadIdx.x % team * kColumns;
  for (int base = (blockIdx.x - prepare.sort_blocks) * teams; base < prepare.choices.tokens;
       base += (gridDim.x - prepare.sort_blocks) * teams) {
    const int64_t token = base + threadIdx.x / team;
    const int columns = token < prepare.choices.tokens ? prepare.columns : 0;
    const uint16_t* row = prepare.x + token * prepare.x_stride;
    __nv_bfloat162 pair{0, 0};
#pragma unroll 4
    for (int column = first; column < columns; column += team * kColumns) {
      for (const uint32_t word : load<4>(row + column).word)
        pair = __hmax2(pair, __habs2(reinterpret_cast<const __nv_bfloat162&>(word)));
    }
    const uint32_t own = __bfloat16_as_ushort(__hmax(pair.x, pair.y));
    maxima[threadIdx.x / 32] = __reduce_max_sync(kWholeWarp, own);
    __syncthreads();
    const bool in_team = lane() * 32 / team == threadIdx.x / team;
    const uint32_t largest = __reduce_max_sync(kWholeWarp, in_team ? maxima[lane()] : 0);
    __syncthreads();

    const RowScale scale(__uint_as_float(largest << 16), false);
    if (first == 0 && columns != 0) prepare.scales[token] = scale.bits;
#pragma unroll 4
    for (int column = first; column < columns; column += team * kColumns) {
      const Packed<4> wide = load<4>(row + column);
      Packed<2> bytes{};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 values = unpack<Element::bf16>(wide.word[i]);
        bytes.word[i / 2] |= to_fp8_pair(values.x * scale.factor, values.y * scale.factor)
                             << i % 2 * 16;
      }
      *reinterpret_cast<Packed<2>*>(prepare.quantized + token * columns + column) = bytes;
    }
  }
}

// The GEMM reads tokens that are FP8 already where they are, and needs only their scales.
__device__ inline void convert_scales(const Prepare& prepare) {
  const int threads = (gridDim.x - prepare.sort_blocks) * blockDim.x;
  for (int64_t token = (blockIdx.x - prepare.sort_blocks) * blockDim.x + threadIdx.x;
       token < prepare.choices.tokens; token += threads) {
    prepare.scales[token] = pack<Element::bf16>(scale_of(prepare.given, token, 0), 0);
  }
}

__global__ void __launch_bounds__(1024, 2)
    prepare_experts(const __grid_constant__ Prepare prepare) {
  if (blockIdx.x < prepare.sort_blocks) return sort(prepare);
  await_and_launch_dependents();
  if (prepare.given.values != nullptr) return convert_scales(prepare);
  quantize_tokens(prepare);
}

}  // namespace cubinet::kernels::experts
