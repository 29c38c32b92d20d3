// MXFP4 weights: E2M1, with a power of two for each 32 columns.
#pragma once

#include "e2m1.cuh"
#include "mx.cuh"

namespace cubinet::kernels::experts {

// A scale's byte is the exponent of a factor.
template <>
struct Kind<ExpertFormat::mxfp4_bf16> : MxScales<ExpertFormat::mxfp4_bf16> {
  static constexpr int adjacent = 2;
  static constexpr int kTopScale = 127 + 126;

  __device__ static void pack_row(const RowPacker& row) {
    const int top = top_exponent(row);
    row.write_row_scale(row_scale(top));
    row.for_each_run([&](const RunPlace& run) {
      row.write_word<Kind>(
          run, [&](int i, int column) { return E2m1Pairs<wide>::placed(i, row.value(column)); });
      write_scale(row, run, kTopScale - below(row, run, top));
    });
  }

  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    const auto scale = factor(run.scales.word[0], row);
#pragma unroll
    for (int p = 0; p < 4; ++p)
      pairs[p] = as_word<wide>(__hmul2(E2m1Pairs<wide>::pair(run.words.word[row], p), scale));
  }
};

// A weight's magnitude picks an entry in a table of E4M3, and a scale's byte says how far that
// table is raised.
template <>
struct Kind<ExpertFormat::mxfp4_fp8> : MxScales<ExpertFormat::mxfp4_fp8> {
  static constexpr int adjacent = 4;
  static constexpr int kTopScale = 11;  // E4M3 has room for this many steps above the lowest table
  static constexpr int kExcess = 6;     // the highest table's values are 2^this times too large
  static constexpr int kUnitShift = 8;
  static constexpr bool widens_small = false;
  static constexpr float widened_unit = 1 << kUnitShift;

  __device__ static void pack_row(const RowPacker& row) {
    const int top = top_exponent(row);
    row.write_row_scale(row_scale(top, kExcess));
    row.for_each_run([&](const RunPlace& run) {
      const int raised = kTopScale - below(row, run, top);
      row.write_word<Kind>(run, [&](int i, int column) {
        const uint32_t code = row.value(column);
        return E2m1Entries::placed(i, E2m1Entries::shrink(code % 8, ldexpf(1, min(raised, 0))),
                                   code / 8);
      });
      write_scale(row, run, raised);
    });
  }

  template <typename Read>
  __device__ static Packed<4> read_step_scales(int /*tile*/, const Read& read) {
    return read(Packed<4>{}, scales_at(0));
  }

  __device__ static Packed<2> to_fp8(uint32_t word, uint32_t scales, int row) {
    const uint32_t raised = __dp4a(scales, 1U << 8 * row, 0U);
    const uint32_t low = 0x14100800 + raised * 0x08080800;
    const uint32_t high = 0x24201c18 + raised * 0x08080808;
    return {E2m1Entries::with_signs(word, 0, E2m1Entries::look_up(word, 0, low, high)),
            E2m1Entries::with_signs(word, 1, E2m1Entries::look_up(word, 1, low, high))};
  }

  // The table's first step is 2^-129, and that of the lowest table of E4M3 is 2^-6. No BF16 is
  // large enough for the whole factor, so the unit makes up the rest.
  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    constexpr uint32_t kLowestFactor = 127 + 129 - 6 - kUnitShift;
    const auto scale = factor(run.scales.word[0] + kLowestFactor * 0x01010101, row);
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const auto values = E2m1Entries::pair(run.words.word[row], p, 0x30201000, 0xc0806040);
      pairs[p] = as_word<wide>(__hmul2(values, scale));
    }
  }
};

}  // namespace cubinet::kernels::experts
