// The bits of packed weights, and how they become operands. A word holds a lane's 8 weights of one
// row in one run, arranged so that they come out in as few instructions as possible: at 4 bits,
// memory delivers weights about as fast as an SM can convert them.
#pragma once

#include <type_traits>

#include "slab.cuh"

namespace cubinet::kernels::experts {

// MXFP4's scales are stored relative to the largest of their row, which is applied to the sums.
// For BF16 rows a byte is the exponent of a factor, and for FP8 rows it says how far the table of
// values is raised. E4M3 has room for this many steps between the lowest table and the highest.
inline constexpr int kTopBf16Scale = 253;
inline constexpr int kTopFp8Scale = 11;
inline constexpr int kTopFp8Exponent = 6;  // the highest table's values are 2^6 times too large

// A lane's part of a run.
struct Run {
  Packed<4> words;  // one for each row
  Packed<2> scales;
  uint32_t zero_points;
};

// `read` loads a Packed<N> from an offset in a block.
template <ExpertFormat Format, typename Read>
__device__ void read_scales(Run& run, const Packing& packing, int index, const Read& read) {
  if constexpr (Kind<Format>::weights == Element::mxfp4) {
    run.scales.word[0] = read(Packed<1>{}, 16 * quad() + 4 * index - kMxfp4ScaleBytes).word[0];
  } else {
    const int place = (index >> packing.group_shift) * 8 + quad();
    run.scales = read(Packed<2>{}, packing.scales_at + 8 * place);
    run.zero_points = 0x08080808;
    if (Format != ExpertFormat::int4_bf16 && packing.zero_points_at != 0)
      run.zero_points = read(Packed<1>{}, packing.zero_points_at + 4 * place).word[0];
  }
}

__device__ inline int words_at(int run) { return 16 * (32 * run + lane()); }

template <ExpertFormat Format, typename Read>
__device__ Run read_run(const Packing& packing, int index, const Read& read) {
  Run run{read(Packed<4>{}, words_at(index))};
  read_scales<Format>(run, packing, index, read);
  return run;
}

// Unlike __byte_perm, this keeps the selectors' top bits, which spread a byte's sign.
__device__ inline uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selectors));
  return result;
}

// (bits & mask) | rest, which the compiler would make two instructions of.
__device__ inline uint32_t insert(uint32_t bits, uint32_t mask, uint32_t rest) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(rest));
  return result;
}

template <Element Wide>
using Pair = std::conditional_t<Wide == Element::fp16, __half2, __nv_bfloat162>;

template <Element Wide>
__device__ Pair<Wide> as_pair(uint32_t word) {
  return reinterpret_cast<const Pair<Wide>&>(word);
}

template <Element Wide>
__device__ uint32_t as_word(Pair<Wide> pair) {
  return reinterpret_cast<const uint32_t&>(pair);
}

template <Element Wide>
__device__ Pair<Wide> spread_half(uint32_t word, int half) {
  const Pair<Wide> pair = as_pair<Wide>(word);
  return half == 0 ? Pair<Wide>{pair.x, pair.x} : Pair<Wide>{pair.y, pair.y};
}

// Where a weight's mantissa, two exponent bits and sign lie in a word for BF16 rows. `pair` is its
// place in the result of to_wide. The second of a pair lies 16 bits further round.
__device__ inline int mxfp4_bit(int pair, int bit) {
  if (pair < 3) return (bit < 3 ? 6 + bit : 15) + 3 * pair;
  return bit < 2 ? 3 + bit : bit - 2;
}

// One row of a run, as four pairs. Pair p holds columns 8p + 2 * in_quad() and the next.
template <ExpertFormat Format>
__device__ void to_wide(const Run& run, int row, uint32_t (&pairs)[4]) {
  constexpr Element kWide = Kind<Format>::wide;
  const uint32_t word = run.words.word[row];
  if constexpr (Kind<Format>::weights == Element::mxfp4) {
    // At the bottom of a BF16's exponent, E2M1 keeps its subnormal, and is 2^126 times too small.
    constexpr uint32_t kPlaces = 0x81c081c0;
    const uint32_t bytes = run.scales.word[0];
    const auto scale =
        spread_half<kWide>((row % 2 == 0 ? bytes << 7 : bytes >> 1) & 0x7f807f80, row / 2);
    // The last pair has the bits that are left, which one product moves three ways at once.
    const uint32_t placed[] = {word, __funnelshift_r(word, word, 3), __funnelshift_r(word, word, 6),
                               (word & 0x001b001b) * (1 << 3 | 1 << 8 | 1 << 14)};
#pragma unroll
    for (int p = 0; p < 4; ++p)
      pairs[p] = as_word<kWide>(__hmul2(as_pair<kWide>(placed[p] & kPlaces), scale));
  } else if constexpr (Format == ExpertFormat::int4_bf16) {
    // The low byte of a BF16 is an integer times 2^-133. Eight times a scale is exact, so one
    // instruction scales a weight and centres it.
    const auto constant = [](uint32_t bits) { return as_pair<kWide>(bits * 0x10001); };
    const auto scaled = [&](Pair<kWide> scales, uint32_t bits) {
      return spread_half<kWide>(as_word<kWide>(__hmul2(scales, constant(bits))), row % 2);
    };
    constexpr uint32_t kRaise = (127 + 133 - kInt4Shift) << 7;
    const auto scales = as_pair<kWide>(run.scales.word[row / 2]);
    const auto centre = scaled(scales, 0x8000 | (127 + 3 - kInt4Shift) << 7);
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const auto value = as_pair<kWide>(word >> p / 2 * 8 & 0x000f000f << p % 2 * 4);
      pairs[p] = as_word<kWide>(__hfma2(value, scaled(scales, kRaise - (p % 2 * 4 << 7)), centre));
    }
  } else {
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
}

// Where the sign of weight `index` lies in a word for FP8 rows. Its magnitude is in that nibble.
__device__ inline int mxfp4_sign_bit(int index) { return 8 * (index % 4) + (index < 4 ? 7 : 3); }

// One row of a run, as E4M3 without the signs. Word w holds the four columns from 16w + 4 *
// in_quad(). Dot products pick out bytes here, since shifts and permutes share one busy pipe.
__device__ inline Packed<2> fp8_magnitudes(uint32_t word, uint32_t scales, int row) {
  const uint32_t raised = __dp4a(scales, 1U << 8 * row, 0U);
  const uint32_t low = 0x14100800 + raised * 0x08080800;
  const uint32_t high = 0x24201c18 + raised * 0x08080808;
  const uint32_t entries = word & 0x77777777;
  return {permute(low, high, entries), permute(low, high, __dp2a_lo(entries, 1U << 8, 0U))};
}

__device__ inline Packed<2> to_fp8(uint32_t word, uint32_t scales, int row) {
  const Packed<2> magnitudes = fp8_magnitudes(word, scales, row);
  return {insert(word, 0x80808080, magnitudes.word[0]),
          insert(word << 4, 0x80808080, magnitudes.word[1])};
}

// The same values as BF16, 2^120 times too small. Each sign gets the byte above its magnitude, and
// one shift then puts both in place.
__device__ inline void to_wide_fp8(uint32_t word, uint32_t scales, int row, uint32_t (&pairs)[4]) {
  const Packed<2> magnitudes = fp8_magnitudes(word, scales, row);
  const uint32_t signs[] = {word >> 4 & 0x08080808, word & 0x08080808};
#pragma unroll
  for (int p = 0; p < 4; ++p)
    pairs[p] = permute(magnitudes.word[p / 2], signs[p / 2], p % 2 == 0 ? 0x5140 : 0x7362) << 4;
}

}  // namespace cubinet::kernels::experts
