// Where a word keeps its eight E2M1 weights, so that they are quick to widen.
#pragma once

#include "kind.cuh"

namespace cubinet::kernels::experts {

// For 16-bit rows. At the bottom of the exponent, E2M1 keeps its subnormal. It is then 2^126 times
// too small in BF16, and 2^14 times in FP16.
template <Element Wide>
class E2m1Pairs {
 public:
  __device__ static uint32_t placed(int index, uint32_t code) {
    uint32_t word = 0;
    for (int bit = 0; bit < 4; ++bit)
      word |= (code >> bit & 1) << (place_of(index / 2, bit) + index % 2 * 16) % 32;
    return word;
  }

  // Rotations cannot bring every pair into place, but one product moves the rest several ways.
  __device__ static Pair<Wide> pair(uint32_t word, int p) {
    if constexpr (Wide == Element::fp16) {
      const uint32_t turned = __funnelshift_r(word, word, p % 2 * 8);
      return as_pair<Wide>((p < 2 ? turned : (turned & 0x00710071) * (1 << 5 | 1 << 15)) &
                           0x8e008e00);
    } else {
      const uint32_t moved = p < 3 ? __funnelshift_r(word, word, 3 * p)
                                   : (word & 0x001b001b) * (1 << 3 | 1 << 8 | 1 << 14);
      return as_pair<Wide>(moved & 0x81c081c0);
    }
  }

 private:
  // Of a weight's mantissa, two exponent bits and sign. The second of a pair lies 16 bits further
  // round.
  __device__ static int place_of(int pair, int bit) {
    if constexpr (Wide == Element::fp16) {
      return (pair < 2 ? (bit < 3 ? 9 + bit : 15) : (bit < 3 ? 4 + bit : 0)) + pair % 2 * 8;
    } else {
      if (pair < 3) return (bit < 3 ? 6 + bit : 15) + 3 * pair;
      return bit < 2 ? 3 + bit : bit - 2;
    }
  }
};

// For FP8 rows. A weight's magnitude picks one of eight bytes in a table. The first four weights
// are the columns from 4 * in_quad(), and the others lie 16 further on.
struct E2m1Entries {
  __device__ static uint32_t placed(int index, uint32_t entry, uint32_t sign) {
    return entry << 4 * index | sign << (8 * (index % 4) + (index < 4 ? 7 : 3));
  }

  // The bytes of four weights. A dot product takes the word's upper half, since shifts and permutes
  // share one busy pipe.
  __device__ static uint32_t look_up(uint32_t word, int four, uint32_t low, uint32_t high) {
    const uint32_t entries = word & 0x77777777;
    return permute(low, high, four == 0 ? entries : __dp2a_lo(entries, 1U << 8, 0U));
  }

  __device__ static uint32_t with_signs(uint32_t word, int four, uint32_t bytes) {
    return insert(word << 4 * four, 0x80808080, bytes);
  }

  // Two weights as BF16, whose low byte is an integer times 2^-133. The table holds those bytes.
  __device__ static Pair<Element::bf16> pair(uint32_t word, int p, uint32_t low, uint32_t high) {
    const int four = p / 2;
    return as_pair<Element::bf16>(permute(look_up(word, four, low, high),
                                          word << 4 * four & 0x80808080,
                                          p % 2 == 0 ? 0x5140 : 0x7362));
  }

  // The magnitude that is nearest to `magnitude` times a factor of at most 1.
  __device__ static uint32_t shrink(uint32_t magnitude, float factor) {
    const float halves = (0xc8643210 >> 4 * magnitude & 15) * factor;
    if (halves <= 4) return __float2int_rn(halves);
    return halves <= 8 ? __float2int_rn(halves / 2) + 2 : __float2int_rn(halves / 4) + 4;
  }
};

}  // namespace cubinet::kernels::experts
