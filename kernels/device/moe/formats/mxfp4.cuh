// MXFP4 weights: E2M1, with a power of two for each 32 columns. Packing stores those scales
// relative to the largest of their row, which is applied to the sums.
#pragma once

#include "checkpoint.cuh"
#include "packed.cuh"

namespace cubinet::kernels::experts {

// The scales, which lie in the same places for either type of rows.
struct Mxfp4 {
  static constexpr int most_scale_bytes = kRunsPerStep * kSlabRows;  // in every block

  // The largest scale of the row's groups. Groups of zeros may have any, and so do not count.
  __device__ static int top_exponent(const SourceRow& row, int k) {
    int top = 0;
    for (int start = in_quad() * kRunColumns; start < k; start += 4 * kRunColumns) {
      const int exponent = row.scale<uint8_t>(start);
      for (int i = 0; i < kRunColumns && exponent > top; ++i) {
        if (row.value(start + i) % 8 != 0) top = exponent;
      }
    }
    top = max(top, __shfl_xor_sync(kWholeWarp, top, 1));
    return max(top, __shfl_xor_sync(kWholeWarp, top, 2));
  }

  // `excess` is the exponent by which the widened values are too large.
  __device__ static void pack_row_scale(const ExpertMatrix& matrix, int expert, int slab, int index,
                                        int top, int excess) {
    const float scale = ldexpf(1, top - 127 - excess);
    auto* scales = const_cast<float*>(&packed_row_scales(matrix, expert, slab)->x);
    scales[index] = top == 255 ? NAN : scale;
  }

  __device__ static void pack_scale(const Packing& packing, char* block, int run, int index,
                                    int scale) {
    block[packing.scales_at + 16 * quad() + 4 * run + index] = max(scale, 0);
  }

  template <typename Read>
  __device__ static void read_scales(Run& run, const Packing&, int index, const Read& read) {
    run.scales.word[0] = read(Packed<1>{}, 16 * quad() + 4 * index - most_scale_bytes).word[0];
  }

  __device__ static bool has_row_scales(const ExpertMatrix&) { return true; }
  __device__ static void load_row_scales(float (&scales)[4], const ExpertMatrix& matrix, int expert,
                                         int slab) {
    const float4 all = *packed_row_scales(matrix, expert, slab);
    scales[0] = all.x, scales[1] = all.y, scales[2] = all.z, scales[3] = all.w;
  }
};

// A scale's byte is the exponent of a factor.
template <>
struct Kind<ExpertFormat::mxfp4_bf16> : Traits<ExpertFormat::mxfp4_bf16>, Mxfp4 {
  static constexpr int adjacent = 2;
  static constexpr int kTopScale = 253;
  static constexpr int kExcess = 0;

  __device__ static void put(uint32_t& word, int index, uint32_t code) {
    for (int bit = 0; bit < 4; ++bit)
      word |= (code >> bit & 1) << (place_of(index / 2, bit) + index % 2 * 16) % 32;
  }

  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    const uint32_t word = run.words.word[row];
    // At the bottom of a BF16's exponent, E2M1 keeps its subnormal, and is 2^126 times too small.
    constexpr uint32_t kPlaces = 0x81c081c0;
    const uint32_t bytes = run.scales.word[0];
    const auto scale =
        spread_half<wide>((row % 2 == 0 ? bytes << 7 : bytes >> 1) & 0x7f807f80, row / 2);
    // The last pair has the bits that are left, which one product moves three ways at once.
    const uint32_t placed[] = {word, __funnelshift_r(word, word, 3), __funnelshift_r(word, word, 6),
                               (word & 0x001b001b) * (1 << 3 | 1 << 8 | 1 << 14)};
#pragma unroll
    for (int p = 0; p < 4; ++p)
      pairs[p] = as_word<wide>(__hmul2(as_pair<wide>(placed[p] & kPlaces), scale));
  }

 private:
  // Where a weight's mantissa, two exponent bits and sign lie in a word. `pair` is its place in the
  // result of widen. The second of a pair lies 16 bits further round.
  __device__ static int place_of(int pair, int bit) {
    if (pair < 3) return (bit < 3 ? 6 + bit : 15) + 3 * pair;
    return bit < 2 ? 3 + bit : bit - 2;
  }
};

// A weight's magnitude picks an entry in a table of E4M3, and a scale's byte says how far that
// table is raised.
template <>
struct Kind<ExpertFormat::mxfp4_fp8> : Traits<ExpertFormat::mxfp4_fp8>, Mxfp4 {
  static constexpr int adjacent = 4;
  static constexpr int kTopScale = 11;  // E4M3 has room for this many steps above the lowest table
  static constexpr int kExcess = 6;     // the highest table's values are 2^this times too large

  // `below` is how far the group's scale lies below the row's. The magnitude is in nibble `index`.
  __device__ static void put(uint32_t& word, int index, uint32_t code, int below) {
    word |= shrink(code % 8, max(below - kTopScale, 0)) << 4 * index;
    word |= code / 8 << sign_bit(index);
  }

  template <typename Read>
  __device__ static Packed<4> read_step_scales(const Read& read) {
    return read(Packed<4>{}, 16 * quad() - most_scale_bytes);
  }

  __device__ static Packed<2> to_fp8(uint32_t word, uint32_t scales, int row) {
    const Packed<2> magnitudes = magnitudes_of(word, scales, row);
    return {insert(word, 0x80808080, magnitudes.word[0]),
            insert(word << 4, 0x80808080, magnitudes.word[1])};
  }

  // Each sign gets the byte above its magnitude, and one shift then puts both in place.
  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    const uint32_t word = run.words.word[row];
    const Packed<2> magnitudes = magnitudes_of(word, run.scales.word[0], row);
    const uint32_t signs[] = {word >> 4 & 0x08080808, word & 0x08080808};
#pragma unroll
    for (int p = 0; p < 4; ++p)
      pairs[p] = permute(magnitudes.word[p / 2], signs[p / 2], p % 2 == 0 ? 0x5140 : 0x7362) << 4;
  }

 private:
  __device__ static int sign_bit(int index) { return 8 * (index % 4) + (index < 4 ? 7 : 3); }

  // The E2M1 magnitude that is nearest to `magnitude` over 2^shift.
  __device__ static uint32_t shrink(uint32_t magnitude, int shift) {
    if (shift == 0) return magnitude;
    const uint32_t halves = 0xc8643210 >> 4 * magnitude & 15;
    const int rest = __float2int_rn(ldexpf(halves, -shift));
    return rest == 6 ? 5 : rest;  // no code stands for 5, which cannot come up
  }

  // One row of a run, as E4M3 without the signs. Word w holds the four columns from 16w + 4 *
  // in_quad(). Dot products pick out bytes here, since shifts and permutes share one busy pipe.
  __device__ static Packed<2> magnitudes_of(uint32_t word, uint32_t scales, int row) {
    const uint32_t raised = __dp4a(scales, 1U << 8 * row, 0U);
    const uint32_t low = 0x14100800 + raised * 0x08080800;
    const uint32_t high = 0x24201c18 + raised * 0x08080808;
    const uint32_t entries = word & 0x77777777;
    return {permute(low, high, entries), permute(low, high, __dp2a_lo(entries, 1U << 8, 0U))};
  }
};

}  // namespace cubinet::kernels::experts
