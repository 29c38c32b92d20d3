// INT4 weights, with a 16-bit scale and perhaps a zero point for each group.
#pragma once

#include "packer.cuh"

namespace cubinet::kernels::experts {

// The formats for 16-bit rows are packed alike.
struct Int4 {
  static constexpr int adjacent = 2;
  // With groups of 32, each row of each run has a 16-bit scale and a byte for its zero point.
  static constexpr int most_scale_bytes = kRunsPerStep * kSlabRows * (2 + 1);

  __device__ static void pack_row(const RowPacker& row) {
    const Packing& packing = row.matrix.packing;
    row.for_each_run([&](const RunPlace& run) {
      row.write_word<Int4>(
          run, [&](int i, int column) { return row.value(column) << (i / 2 * 4 + i % 2 * 16); });
      if (in_quad() != 0 || run.index % (1 << packing.group_shift) != 0) return;
      write_scale(row, run, run.inside ? row.scale<uint16_t>(run.start) : 0);
      if (packing.zero_points_at == 0) return;
      run.block[packing.zero_points_at + 4 * place_of(packing, run.index) + row.index] =
          run.inside ? row.zero_point(run.start) : 0;
    });
  }

  __device__ static void write_scale(const RowPacker& row, const RunPlace& run, int bits) {
    const Packing& packing = row.matrix.packing;
    auto* scales = reinterpret_cast<uint16_t*>(run.block + packing.scales_at);
    scales[4 * place_of(packing, run.index) + row.index] = bits;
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
struct SymmetricInt4 : Int4 {
  static constexpr int kShift = 31;  // widened values are 2^this times too small

  __device__ static bool has_row_scales(const ExpertMatrix&) { return true; }
  __device__ static void load_row_scales(float (&scales)[4], const ExpertMatrix&, int, int) {
    for (float& scale : scales) scale = 1U << kShift;
  }

  // One nibble of each half's low byte. That byte of a BF16 is an integer times 2^-133. Eight
  // times a scale is exact, so one instruction scales a weight and centres it.
  __device__ static uint32_t scaled_pair(uint32_t halves, int nibble, const Run& run, int row) {
    constexpr Element kWide = Element::bf16;
    constexpr uint32_t kRaise = (127 + 133 - kShift) << 7;
    const auto scaled = [&](uint32_t bits) {
      const auto both =
          __hmul2(as_pair<kWide>(run.scales.word[row / 2]), as_pair<kWide>(bits * 0x10001));
      return spread_half<kWide>(as_word<kWide>(both), row % 2);
    };
    return as_word<kWide>(__hfma2(as_pair<kWide>(halves & 0x000f000f << 4 * nibble),
                                  scaled(kRaise - (4 * nibble << 7)),
                                  scaled(0x8000 | (127 + 3 - kShift) << 7)));
  }
};

template <>
struct Kind<ExpertFormat::int4_bf16> : Traits<ExpertFormat::int4_bf16>, SymmetricInt4 {
  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
#pragma unroll
    for (int p = 0; p < 4; ++p)
      pairs[p] = scaled_pair(run.words.word[row] >> p / 2 * 8, p % 2, run, row);
  }
};

// E4M3 holds the integers exactly, so the tensor cores multiply those, and the sums are kept in
// units of the step's scale. A group is therefore whole steps. The low nibbles of a word are the
// four columns from 4 * in_quad(), and the high ones lie 16 further on.
template <>
struct Kind<ExpertFormat::int4_fp8> : Traits<ExpertFormat::int4_fp8>, SymmetricInt4 {
  static constexpr int adjacent = 4;
  static constexpr int most_scale_bytes = 128;  // half of it is room that aligns the stages
  static constexpr bool widens_small = false;
  static constexpr bool scales_steps = true;

  __device__ static void pack_row(const RowPacker& row) {
    // The ratio of any two units, times a sum, must fit in FP32. A group that far below the largest
    // is lost in the sum anyway.
    constexpr int kRange = 32 << 7;
    constexpr int kOne = 127 << 7;
    const auto size = [&](int column) { return row.scale<uint16_t>(column) & 0x7fff; };
    const int top = row.top_scale(size, [&](int column) { return row.value(column) == 8; });
    row.for_each_run([&](const RunPlace& run) {
      const bool counts =
          run.inside && size(run.start) > max(top - kRange, 0) && size(run.start) <= top;
      row.write_word<Kind>(run, [&](int i, int column) {
        return (counts ? row.value(column) : 8) << (i % 4 * 8 + i / 4 * 4);
      });
      if (in_quad() == 0 && run.index == 0)
        write_scale(row, run, counts ? row.scale<uint16_t>(run.start) : top == 0 ? kOne : top);
    });
  }

  template <typename Read>
  __device__ static Packed<2> read_units(const Read& read) {
    return read(Packed<2>{}, 8 * quad() - 2 * kSlabRows);
  }

  // After the last step, the sums are in the units that widen gives them.
  __device__ static float unit_ratio(Packed<2> own, Packed<2> next, int row, bool last) {
    constexpr float kLastUnit = 1U << (kShift - 9);
    const auto unit = [&](Packed<2> units) {
      const float2 both = unpack<Element::bf16>(units.word[row / 2]);
      return row % 2 == 0 ? both.x : both.y;
    };
    return __fdividef(unit(own), last ? kLastUnit : unit(next));
  }

  template <typename Read>
  __device__ static void read_scales(Run& run, const Packing&, int, const Read& read) {
    run.scales = read_units(read);
  }

  template <typename Read>
  __device__ static Packed<4> read_step_scales(int, const Read&) {
    return {};
  }

  // E4M3's codes up to 15 are that integer times 2^-9. A set top bit makes a nibble positive.
  __device__ static Packed<2> to_fp8(uint32_t word, uint32_t /*scales*/, int /*row*/) {
    Packed<2> bytes;
#pragma unroll
    for (int four = 0; four < 2; ++four) {
      const uint32_t twos_complement = flip(word >> 4 * four, 0x0f0f0f0f, 0x08080808);
      const uint32_t positive = permute(word << 4 * (1 - four), 0, 0xba98);
      bytes.word[four] =
          (positive & twos_complement) | (~positive & (0x90909090 - twos_complement));
    }
    return bytes;
  }

  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const uint32_t halves = permute(run.words.word[row], 0, p % 2 == 0 ? 0x4140 : 0x4342);
      pairs[p] = scaled_pair(halves, p / 2, run, row);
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
