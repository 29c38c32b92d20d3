// Single instructions on a word's bytes and halves.
#pragma once

#include <type_traits>

#include "../common/numeric.cuh"

namespace cubinet::kernels::experts {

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

// (bits & mask) ^ flipped, likewise.
__device__ inline uint32_t flip(uint32_t bits, uint32_t mask, uint32_t flipped) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(bits), "r"(mask), "r"(flipped));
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

}  // namespace cubinet::kernels::experts
