// E4M3 with one FP32 scale per 128 columns, which eight lanes share. It can apply SwiGLU first,
// and scatter the result.
#include <cuda_fp8.h>

#include <cfloat>

#include "rows.cuh"

namespace cubinet::kernels {

inline constexpr float kLargestFp8 = 448.0F;

using Values = float[kQuantizedVector];

template <Element Type>
__device__ void widen_values(const Vector (&halves)[2], Values& values) {
#pragma unroll
  for (int i = 0; i < kQuantizedVector; i += 2) {
    const float2 pair = unpack<Type>(halves[i / kVector].word[i % kVector / 2]);
    values[i] = pair.x;
    values[i + 1] = pair.y;
  }
}

template <Element Type>
__device__ void read_values(const uint16_t* x, Values& values) {
  widen_values<Type>({load<4>(x), load<4>(x + kVector)}, values);
}

__device__ inline float block_scale(const Values& values) {
  float largest = 0;
#pragma unroll
  for (const float value : values) largest = fmaxf(largest, fabsf(value));
#pragma unroll
  for (int distance = kScaleBlock / kQuantizedVector / 2; distance > 0; distance /= 2) {
    largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, distance));
  }
  return largest == 0 ? 1.0F : fmaxf(largest / kLargestFp8, FLT_MIN);
}

// A division for each value would take longer than memory does. For 16-bit inputs, one correction
// of the product with the inverse gives the same bits, a zero's sign included.
__device__ inline Packed<4> divide(const Values& values, float scale) {
  const float inverse = 1 / scale;
  const auto quotient = [&](float value) {
    const float near = value * inverse;
    return fmaf(-fmaf(near, scale, -value), inverse, near);
  };
  Packed<4> bytes{};
#pragma unroll
  for (int i = 0; i < kQuantizedVector; i += 2) {
    const uint32_t pair = __nv_cvt_float2_to_fp8x2({quotient(values[i]), quotient(values[i + 1])},
                                                   __NV_SATFINITE, __NV_E4M3);
    bytes.word[i / 4] |= pair << i % 4 * 8;
  }
  return bytes;
}

__device__ inline void store(const Quantize& quantize, int64_t row, int column, Packed<4> bytes,
                             float scale) {
  const Scatter& move = quantize.move;
  if (column >= move.columns) return;
  *reinterpret_cast<Packed<4>*>(static_cast<char*>(move.out) + row * move.out_stride + column) =
      bytes;
  if (column % kScaleBlock != 0) return;
  const int64_t block = column / kScaleBlock;
  quantize.scale[row * quantize.scale_row_stride + block * quantize.scale_block_stride] = scale;
}

// With two rows, a warp has enough loads in flight for memory's bandwidth. The last rows go first,
// since L2 still has those that were written last, and the next kernel starts with the first.
template <Element Type>
__device__ void quantize_pairs(const Quantize& quantize) {
  const Scatter& move = quantize.move;
  const int pairs = ceil_div(move.rows, 2);
  for_each_vector<kQuantizedVector>(pairs, move.columns, [&](int64_t from_end, int column) {
    const int64_t pair = pairs - 1 - from_end;
    Vector halves[2][2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (column >= move.columns || 2 * pair + i >= move.rows) continue;
      const uint16_t* x = move.x + (2 * pair + i) * move.x_stride + column;
      halves[i][0] = load<4>(x);
      halves[i][1] = load<4>(x + kVector);
    }
    __syncwarp();  // or the compiler puts the second row's loads after the first row
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Values values;
      widen_values<Type>(halves[i], values);
      const float scale = block_scale(values);
      if (2 * pair + i < move.rows)
        store(quantize, 2 * pair + i, column, divide(values, scale), scale);
    }
  });
}

template <Element Type>
__global__ void __maxnreg__(48) quantize_fp8(const Quantize quantize) {
  const Scatter& move = quantize.move;
  await_and_launch_dependents();
  if (quantize.in_pairs) return quantize_pairs<Type>(quantize);
  const int rows = quantize.row_limit != nullptr ? min(*quantize.row_limit, move.rows) : move.rows;
  for_each_vector<kQuantizedVector>(rows, move.columns, [&](int64_t row, int column) {
    const bool inside = column < move.columns;
    const uint16_t* x = move.x + row * move.x_stride + column;
    Values values = {};
    if (inside && quantize.swiglu) {
      Values ups;
      read_values<Type>(x, values);
      read_values<Type>(x + move.columns, ups);
#pragma unroll
      for (int i = 0; i < kQuantizedVector; ++i) values[i] = swiglu(values[i], ups[i]);
    } else if (inside) {
      read_values<Type>(x, values);
    }
    const float scale = block_scale(values);
    const Packed<4> bytes = divide(values, scale);
    for_each_destination(move, row, [&](int64_t to) { store(quantize, to, column, bytes, scale); });
  });
}

}  // namespace cubinet::kernels
