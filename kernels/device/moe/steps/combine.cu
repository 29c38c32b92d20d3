// Adds up each token's expert rows in FP32, always in the order of its choices.
#include <cmath>

#include "rows.cuh"

namespace cubinet::kernels {

template <Element Type>
__global__ void moe_combine(const Combine combine) {
  constexpr int kBatch = 8;
  await_and_launch_dependents();
  for_each_vector(combine.tokens, combine.columns, [&](int64_t token, int column) {
    const bool inside = column < combine.columns;
    int position = -1;
    float weight = 0;
    if (lane() < combine.top_k) {
      position = combine.positions[token * combine.top_k + lane()];
      weight = load_float(combine.weights, combine.weights_type, token * combine.top_k + lane());
    }
    if (position < 0) weight = 0;
    if (position >= combine.row_count) position = -1, weight = NAN;

    float2 sums[kVector / 2] = {};
    for (int base = 0; base < combine.top_k; base += kBatch) {
      Vector rows[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int row = from_lane(position, base + i);
        if (inside && row >= 0)
          rows[i] = load<4>(combine.rows + row * combine.rows_stride + column);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const float factor = __shfl_sync(kWholeWarp, weight, base + i);
#pragma unroll
        for (int j = 0; j < kVector / 2; ++j) {
          const float2 pair = unpack<Type>(rows[i].word[j]);
          sums[j] = {sums[j].x + factor * pair.x, sums[j].y + factor * pair.y};
        }
      }
    }
    Vector result;
#pragma unroll
    for (int j = 0; j < kVector / 2; ++j) result.word[j] = pack<Type>(sums[j].x, sums[j].y);
    if (inside) store(combine.out + token * combine.out_stride + column, result);
  });
}

}  // namespace cubinet::kernels
