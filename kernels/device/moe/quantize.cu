// E4M3 with one FP32 scale per 128 columns, which half a warp shares. It can apply SwiGLU first,
// and scatter the result.
#include <cuda_fp8.h>

#include <cfloat>

#include "rows.cuh"

namespace cubinet::kernels {

inline constexpr float kLargestFp8 = 448.0F;

template <Element Type>
__device__ void read_values(const Quantize& quantize, const uint16_t* x, float (&values)[kVector]) {
  const Vector first = load<4>(x);
  const Vector second = quantize.swiglu ? load<4>(x + quantize.move.columns) : Vector{};
#pragma unroll
  for (int i = 0; i < kVector / 2; ++i) {
    const float2 gate = unpack<Type>(first.word[i]);
    const float2 up = unpack<Type>(second.word[i]);
    values[2 * i] = quantize.swiglu ? swiglu(gate.x, up.x) : gate.x;
    values[2 * i + 1] = quantize.swiglu ? swiglu(gate.y, up.y) : gate.y;
  }
}

__device__ inline float block_scale(const float (&values)[kVector]) {
  float largest = 0;
#pragma unroll
  for (const float value : values) largest = fmaxf(largest, fabsf(value));
#pragma unroll
  for (int distance = kScaleBlock / kVector / 2; distance > 0; distance /= 2) {
    largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, distance));
  }
  return largest == 0 ? 1.0F : fmaxf(largest / kLargestFp8, FLT_MIN);
}

template <Element Type>
__global__ void quantize_fp8(const Quantize quantize) {
  const Scatter& move = quantize.move;
  take_turn();
  const int rows = quantize.row_limit != nullptr ? min(*quantize.row_limit, move.rows) : move.rows;
  for_each_vector(rows, move.columns, [&](int64_t row, int column) {
    const bool inside = column < move.columns;
    float values[kVector] = {};
    if (inside) read_values<Type>(quantize, move.x + row * move.x_stride + column, values);
    const float scale = block_scale(values);
    Packed<2> bytes{};
#pragma unroll
    for (int i = 0; i < kVector; i += 2) {
      const uint32_t pair = __nv_cvt_float2_to_fp8x2({values[i] / scale, values[i + 1] / scale},
                                                     __NV_SATFINITE, __NV_E4M3);
      bytes.word[i / 4] |= pair << i % 4 * 8;
    }
    for_each_destination(move, row, [&](int64_t to) {
      if (!inside) return;
      *reinterpret_cast<Packed<2>*>(static_cast<char*>(move.out) + to * move.out_stride + column) =
          bytes;
      if (column % kScaleBlock != 0) return;
      quantize.scale[to * quantize.scale_row_stride +
                     column / kScaleBlock * quantize.scale_block_stride] = scale;
    });
  });
}

}  // namespace cubinet::kernels
