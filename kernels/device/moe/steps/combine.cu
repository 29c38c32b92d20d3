// Adds up each token's expert rows in FP32, always in the order of its choices.
#include <cmath>

#include "rows.cuh"

namespace cubinet::kernels {

// A warp has the loads of `Batch` choices in flight together, for `Runs` runs of 32 vectors.
template <Element Type, int Batch, int Runs>
__device__ void combine_rows(const Combine& combine) {
  constexpr int kRun = 32 * kVector;
  for_each_vector<Runs * kVector>(combine.tokens, combine.columns, [&](int64_t token, int column) {
    column -= (Runs - 1) * kVector * lane();
    int position = -1;
    float weight = 0;
    if (lane() < combine.top_k) {
      position = combine.positions[token * combine.top_k + lane()];
      weight = load_float(combine.weights, combine.weights_type, token * combine.top_k + lane());
    }
    if (position < 0) weight = 0;
    if (position >= combine.row_count) position = -1, weight = NAN;
    if (combine.awaits_only_rows) await_and_launch_dependents();

    float2 sums[Runs][kVector / 2] = {};
    for (int base = 0; base < (Runs == 1 ? combine.top_k : 1); base += Batch) {
      Vector rows[Batch][Runs] = {};
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const int row = from_lane(position, base + i);
#pragma unroll
        for (int run = 0; run < Runs; ++run) {
          if (column + run * kRun < combine.columns && row >= 0)
            rows[i][run] = load<4>(combine.rows + row * combine.rows_stride + column + run * kRun);
        }
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const float factor = __shfl_sync(kWholeWarp, weight, base + i);
#pragma unroll
        for (int j = 0; j < Runs * kVector / 2; ++j) {
          const float2 pair = unpack<Type>(rows[i][j / 4].word[j % 4]);
          float2& sum = sums[j / 4][j % 4];
          sum = {sum.x + factor * pair.x, sum.y + factor * pair.y};
        }
      }
    }
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      Vector result;
#pragma unroll
      for (int j = 0; j < kVector / 2; ++j)
        result.word[j] = pack<Type>(sums[run][j].x, sums[run][j].y);
      if (column + run * kRun < combine.columns)
        store(combine.out + token * combine.out_stride + column + run * kRun, result);
    }
  });
}

template <Element Type>
__global__ void __launch_bounds__(1024) moe_combine(const Combine combine) {
  if (!combine.awaits_only_rows) await_and_launch_dependents();
  if (combine.top_k <= 2) return combine_rows<Type, 2, 2>(combine);
  if (combine.top_k <= kMostPairedChoices)
    return combine_rows<Type, kMostPairedChoices, 2>(combine);
  combine_rows<Type, 8, 1>(combine);
}

}  // namespace cubinet::kernels
