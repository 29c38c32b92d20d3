#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "../../abi/element.hpp"

namespace cubinet::kernels {

// Consecutive 16-bit elements, two to a word, moved in one access.
template <int Words>
struct alignas(4 * Words) Packed {
  uint32_t word[Words];
};

template <int Words>
__device__ Packed<Words> load(const uint16_t* source) {
  return *reinterpret_cast<const Packed<Words>*>(source);
}

template <int Words>
__device__ void store(uint16_t* destination, Packed<Words> value) {
  *reinterpret_cast<Packed<Words>*>(destination) = value;
}

template <Element Type>
__device__ uint32_t pack(float low, float high) {
  uint32_t word;
  if constexpr (Type == Element::fp16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
}

template <Element Type>
__device__ float2 unpack(uint32_t word) {
  if constexpr (Type == Element::fp16) {
    return {__half2float(__ushort_as_half(word & 0xffff)),
            __half2float(__ushort_as_half(word >> 16))};
  } else {
    return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000)};
  }
}

__device__ inline float load_float(const void* array, Element type, int64_t index) {
  if (type == Element::fp32) return static_cast<const float*>(array)[index];
  const uint32_t word = static_cast<const uint16_t*>(array)[index];
  return (type == Element::fp16 ? unpack<Element::fp16>(word) : unpack<Element::bf16>(word)).x;
}

__device__ inline float sigmoid(float x) { return __fdividef(1.0F, 1.0F + __expf(-x)); }

__device__ inline float swiglu(float gate, float up) { return gate * sigmoid(gate) * up; }

// The gradients of gate (x) and up (y).
__device__ inline float2 swiglu_backward(float gradient, float gate, float up) {
  const float s = sigmoid(gate);
  return {gradient * up * s * (1.0F + gate * (1.0F - s)), gradient * gate * s};
}

}  // namespace cubinet::kernels
