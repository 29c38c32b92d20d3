// INT4 weights, with a 16-bit scale and perhaps a zero point for each group.
#pragma once

#include "packed.cuh"

namespace cubinet::kernels::experts {

// All INT4 formats are packed alike.
struct Int4 {
  static constexpr int adjacent = 2;
  // With groups of 32, each row of each run has a 16-bit scale and a byte for its zero point.
  static constexpr int most_scale_bytes = kRunsPerStep * kSlabRows * (2 + 1);

  __device__ static void put(uint32_t& word, int index, uint32_t code) {
    word |= code << (index / 2 * 4 + index % 2 * 16);
  }

  // `place` counts single rows: four times place_of, plus the row's index among the lane's.
  __device__ static void pack_scale(const Packing& packing, char* block, int place, int bits) {
    reinterpret_cast<uint16_t*>(block + packing.scales_at)[place] = bits;
  }
  __device__ static void pack_zero_point(const Packing& packing, char* block, int place, int code) {
    block[packing.zero_points_at + place] = code;
  }

  template <typename Read>
  __device__ static void read_scales(Run& run, const Packing& packing, int index,
                                     const Read& read) {
    run.scales = read(Packed<2>{}, packing.scales_at + 8 * place_of(packing, index));
  }

  // Of the scales of the lane's four rows, among a block's.
  __device__ static int place_of(const Packing& packing, int run) {
    return (run >> packing.group_shift) * 8 + quad();
  }
};

// Every zero point is 8, which saves an instruction for each pair.
template <>
struct Kind<ExpertFormat::int4_bf16> : Traits<ExpertFormat::int4_bf16>, Int4 {
  static constexpr int kShift = 31;  // widened values are 2^this times too small

  __device__ static bool has_row_scales(const ExpertMatrix&) { return true; }
  __device__ static void load_row_scales(float (&scales)[4], const ExpertMatrix&, int, int) {
    for (float& scale : scales) scale = 1U << kShift;
  }

  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    const uint32_t word = run.words.word[row];
    // The low byte of a BF16 is an integer times 2^-133. Eight times a scale is exact, so one
    // instruction scales a weight and centres it.
    const auto constant = [](uint32_t bits) { return as_pair<wide>(bits * 0x10001); };
    const auto scaled = [&](Pair<wide> scales, uint32_t bits) {
      return spread_half<wide>(as_word<wide>(__hmul2(scales, constant(bits))), row % 2);
    };
    constexpr uint32_t kRaise = (127 + 133 - kShift) << 7;
    const auto scales = as_pair<wide>(run.scales.word[row / 2]);
    const auto centre = scaled(scales, 0x8000 | (127 + 3 - kShift) << 7);
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const auto value = as_pair<wide>(word >> p / 2 * 8 & 0x000f000f << p % 2 * 4);
      pairs[p] = as_word<wide>(__hfma2(value, scaled(scales, kRaise - (p % 2 * 4 << 7)), centre));
    }
  }
};

template <ExpertFormat Format>
struct Int4WithZeros : Traits<Format>, Int4, NoRowScales {
  template <typename Read>
  __device__ static void read_scales(Run& run, const Packing& packing, int index,
                                     const Read& read) {
    const int place = place_of(packing, index);
    run.scales = read(Packed<2>{}, packing.scales_at + 8 * place);
    run.zero_points = 0x08080808;
    if (packing.zero_points_at != 0)
      run.zero_points = read(Packed<1>{}, packing.zero_points_at + 4 * place).word[0];
  }

  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    constexpr Element kWide = Traits<Format>::wide;
    const uint32_t word = run.words.word[row];
    // At the bottom of this number's mantissa, an integer is simply added to it.
    constexpr uint32_t kBase = kWide == Element::fp16 ? 0x64006400 : 0x43004300;
    const auto zero = as_pair<kWide>(permute(run.zero_points, kBase, 0x5050 + 0x0101 * row));
    const auto scale = spread_half<kWide>(run.scales.word[row / 2], row % 2);
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const auto value = as_pair<kWide>(insert(word >> 4 * p, 0x000f000f, kBase));
      pairs[p] = as_word<kWide>(__hmul2(__hsub2(value, zero), scale));
    }
  }
};

template <>
struct Kind<ExpertFormat::int4_zeros_bf16> : Int4WithZeros<ExpertFormat::int4_zeros_bf16> {};

template <>
struct Kind<ExpertFormat::int4_fp16> : Int4WithZeros<ExpertFormat::int4_fp16> {};

}  // namespace cubinet::kernels::experts
