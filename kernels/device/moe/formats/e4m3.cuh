// Widens E4M3 by moving its bits to the bottom of a wider exponent, where it keeps its subnormals.
// Its NaN becomes 480.
#pragma once

#include "../bits.cuh"

namespace cubinet::kernels::experts {

inline constexpr uint32_t kE4m3Nan = 0x7f;

// Two of a word's bytes, as BF16 that are 2^120 times too small.
__device__ inline uint32_t e4m3_pair(uint32_t word, int half) {
  return permute(word, 0, half == 0 ? 0x9180 : 0xb3a2) << 4 & 0x87f087f0;
}

// Where weights are widened to values 2^120 times too small, the rows make up half of that, so
// that neither they nor the products leave the exponents' range.
inline constexpr float kHalfOfFp8Shift = 0x1p60F;

__device__ inline float from_e4m3(uint32_t byte) {
  return __uint_as_float(byte / 128 << 31 | byte % 128 << 20) * 0x1p120F;
}

}  // namespace cubinet::kernels::experts
