// MXFP8 weights: E4M3, with a power of two for each 32 columns.
#pragma once

#include <cuda_fp8.h>

#include "e4m3.cuh"
#include "mx.cuh"

namespace cubinet::kernels::experts {

template <ExpertFormat Format>
struct Mxfp8 : MxScales<Format> {
 protected:
  // Widening would make a number of E4M3's NaN, so the row's scale carries it.
  __device__ static int top_exponent(const RowPacker& row) {
    int top = MxScales<Format>::top_exponent(row);
    for (int column = in_quad(); column < row.matrix.k; column += 4) {
      if (row.byte(column) % 128 == kE4m3Nan) top = MxScales<Format>::kNan;
    }
    return largest_in_quad(top);
  }
};

// A lane has 16 bytes of a run for each tile: two words of the upper row, then two of the lower.
template <>
struct Kind<ExpertFormat::mxfp8_bf16> : Mxfp8<ExpertFormat::mxfp8_bf16> {
  static constexpr int adjacent = 2;
  static constexpr int kTopScale = 127 + 120;

  __device__ static void pack_row(const RowPacker& row) {
    const int top = top_exponent(row);
    row.write_row_scale(row_scale(top));
    row.for_each_run<runs>([&](const RunPlace& run) {
      write_scale(row, run, kTopScale - below(row, run, top));
      if (!run.inside) return;
      Packed<2> bytes{};
#pragma unroll
      for (int i = 0; i < 8; ++i)
        bytes.word[i / 4] |= row.byte(run.start + RowPacker::column_in_run<Kind>(i)) << i % 4 * 8;
      char* tile = run.block + words_at(2 * run.index + row.index / 2);
      reinterpret_cast<Packed<2>*>(tile)[row.index % 2] = bytes;
    });
  }

  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    const uint32_t* words = (row < 2 ? run.words : run.more_words).word + row % 2 * 2;
    const auto scale = factor(run.scales.word[0], row);
#pragma unroll
    for (int p = 0; p < 4; ++p)
      pairs[p] = as_word<wide>(__hmul2(as_pair<wide>(e4m3_pair(words[p / 2], p % 2)), scale));
  }
};

// Hopper's tensor cores take no scales, so packing moves them into the values' exponents. That
// leaves plain E4M3 with a scale for each row, which FP8's kernels run. Only values that become
// subnormal are rounded, by at most 2^-10 of the row's largest scale.
template <>
struct Kind<ExpertFormat::mxfp8_fp8> : Mxfp8<ExpertFormat::mxfp8_fp8> {
  __device__ static void pack_row(const RowPacker& row) {
    const ExpertMatrix& matrix = row.matrix;
    const int top = top_exponent(row);
    char* expert = const_cast<char*>(matrix.values) + row.expert * matrix.expert_bytes;
    const int64_t number = row_of(matrix, row.slab, quad(), row.index);
    auto* scales = reinterpret_cast<float*>(expert + int64_t{matrix.n} * matrix.k);
    if (in_quad() == 0) scales[number] = row_scale(top);
    for (int start = 4 * in_quad(); start < matrix.k; start += 16) {
      const int shift = min(row.scale<uint8_t>(start) - top, 0);
      uint32_t word = 0;
      for (int i = 0; i < 4; ++i) {
        const float value = ldexpf(from_e4m3(row.byte(start + i)), shift);
        word |= uint32_t{__nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3)} << 8 * i;
      }
      *reinterpret_cast<uint32_t*>(expert + number * matrix.k + start) = word;
    }
  }
};

}  // namespace cubinet::kernels::experts
