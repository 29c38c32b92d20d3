// Hands tokens that arrive as E4M3 to the kernels that cannot read them where they are. It either
// widens them, or copies them and their scales to the rows of their experts.
#include <cuda_fp8.h>

#include "../fp8_tokens.cuh"
#include "rows.cuh"

namespace cubinet::kernels {

template <Element Type>
__device__ void store_wide(uint16_t* out, const Packed<4>& bytes, float scale) {
  Vector halves[2];
#pragma unroll
  for (int i = 0; i < kQuantizedVector / 2; ++i) {
    const auto pair = static_cast<uint16_t>(bytes.word[i / 2] >> i % 2 * 16);
    const float2 values = __half22float2(__nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3));
    halves[i / 4].word[i % 4] = pack<Type>(values.x * scale, values.y * scale);
  }
  store(out, halves[0]);
  store(out + kVector, halves[1]);
}

template <Element Type>
__global__ void __launch_bounds__(1024) moe_move_fp8(const MoveFp8 given) {
  const Scatter& move = given.move;
  await_and_launch_dependents();
  for_each_vector<kQuantizedVector>(move.rows, move.columns, [&](int64_t row, int column) {
    const bool inside = column < move.columns;
    const char* source = given.x.values + row * given.x.stride + column;
    const Packed<4> bytes = inside ? *reinterpret_cast<const Packed<4>*>(source) : Packed<4>{};
    const float scale = inside ? scale_of(given.x, row, column) : 0;
    for_each_destination(move, row, [&](int64_t to) {
      if (!inside) return;
      const int64_t place = to * move.out_stride + column;
      if (given.scale == nullptr)
        return store_wide<Type>(static_cast<uint16_t*>(move.out) + place, bytes, scale);
      *reinterpret_cast<Packed<4>*>(static_cast<char*>(move.out) + place) = bytes;
      if (column % kScaleBlock == 0)
        given.scale[to + column / kScaleBlock * given.scale_block_stride] = scale;
    });
  });
}

}  // namespace cubinet::kernels
