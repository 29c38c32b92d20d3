// Lets a CPU run the experts' device code, a warp at a time. Include it before any of that code.
//
// The lanes run in turn. What they exchange comes from the round before, and rounds repeat until
// that stops changing.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

inline struct { unsigned x; } threadIdx;

namespace emulated {

using Offer = std::array<uint32_t, 6>;
using Exchange = std::array<Offer, 32>;

inline std::vector<Exchange> earlier;
inline std::vector<Exchange> current;
inline size_t exchanges = 0;

inline const Exchange& exchange(const Offer& offer) {
  if (exchanges == current.size()) current.emplace_back(), earlier.emplace_back();
  current[exchanges][threadIdx.x] = offer;
  return earlier[exchanges++];
}

template <typename Body>
void run_warp(const Body& body) {
  current.clear();
  do {
    earlier = current;
    for (threadIdx.x = 0; threadIdx.x < 32; ++threadIdx.x) exchanges = 0, body();
  } while (earlier != current);
}

}  // namespace emulated

using std::max;
using std::min;

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
int __shfl_sync(unsigned, int, int);
int __shfl_up_sync(unsigned, int, int);
size_t __cvta_generic_to_shared(const void*);

inline int __shfl_xor_sync(unsigned, int value, int mask) {
  return static_cast<int>(
      emulated::exchange({static_cast<uint32_t>(value)})[threadIdx.x ^ mask][0]);
}
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline int __float2int_rn(float value) { return static_cast<int>(std::lrint(value)); }
inline float __fdividef(float a, float b) { return a / b; }
inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, int shift) {
  return (uint64_t{high} << 32 | low) << shift >> 32;
}
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, int shift) {
  return (uint64_t{high} << 32 | low) >> shift;
}
inline uint32_t __dp4a(uint32_t a, uint32_t b, uint32_t sum) {
  for (int at = 0; at < 32; at += 8) sum += (a >> at & 255) * (b >> at & 255);
  return sum;
}
inline uint32_t __dp2a_lo(uint32_t a, uint32_t b, uint32_t sum) {
  return sum + (a & 0xffff) * (b & 255) + (a >> 16) * (b >> 8 & 255);
}
inline __nv_bfloat162 __hfma2(const __nv_bfloat162& a, const __nv_bfloat162& b,
                              const __nv_bfloat162& c) {
  const auto fused = [](float x, float y, float z) { return __double2bfloat16(double{x} * y + z); };
  return {fused(a.x, b.x, c.x), fused(a.y, b.y, c.y)};
}

#define __expf expf
// NOLINTEND(bugprone-reserved-identifier)

// The functions that are PTX get other names, and those below take theirs.
#define asm(...)
#define permute ptx_permute
#define insert ptx_insert
#define flip ptx_flip
#define mma ptx_mma
#define load_past_l1 ptx_load_past_l1
#include "device/moe/bits.cuh"
#include "device/moe/mma.cuh"
#undef asm
#undef permute
#undef insert
#undef flip
#undef mma
#undef load_past_l1

namespace cubinet::kernels::experts {

inline uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint32_t byte = (uint64_t{high} << 32 | low) >> selectors % 8 * 8 & 255;
    result |= ((selectors & 8) != 0 ? byte / 128 * 255 : byte) << 8 * i;
  }
  return result;
}

inline uint32_t insert(uint32_t bits, uint32_t mask, uint32_t rest) { return (bits & mask) | rest; }
inline uint32_t flip(uint32_t bits, uint32_t mask, uint32_t rest) { return (bits & mask) ^ rest; }

template <int Words>
Packed<Words> load_past_l1(const char* address) {
  return *reinterpret_cast<const Packed<Words>*>(address);
}

// The fragments are those of m16n8k16 in the PTX manual.
template <Element Wide>
void mma(Fragment& sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  const emulated::Exchange& lanes = emulated::exchange({a[0], a[1], a[2], a[3], b0, b1});
  for (int i = 0; i < 4; ++i) {
    double sum = sums[i];
    for (int pair = 0; pair < 8; ++pair) {
      const uint32_t of_b = lanes[4 * (2 * in_quad() + i % 2) + pair % 4][4 + pair / 4];
      const float2 x = unpack<Wide>(lanes[4 * quad() + pair % 4][pair / 4 * 2 + i / 2]);
      const float2 y = unpack<Wide>(of_b);
      sum += double{x.x} * y.x + double{x.y} * y.y;
    }
    sums[i] = static_cast<float>(sum);
  }
}

}  // namespace cubinet::kernels::experts
