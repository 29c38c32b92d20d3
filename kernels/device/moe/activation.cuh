// What lies between a layer's two GEMMs.
#pragma once

#include "slab.cuh"

namespace cubinet::kernels::experts {

// gate * sigmoid(2y). The hardware's tanh takes half the time of an exponential and a division,
// and its 11 bits are enough for all but FP16.
template <Element Wide>
__device__ float weigh(float gate, float y) {
  if constexpr (Wide == Element::fp16) return gate * sigmoid(2 * y);
  asm("tanh.approx.f32 %0, %0;" : "+f"(y));
  const float half = 0.5F * gate;
  return half * y + half;
}

template <Element Wide>
__device__ float activate(const Activation& activation, float gate) {
  constexpr float kSaturated = 7 * 7;  // beyond this, GELU's polynomial would turn round
  gate = gate > activation.limit ? activation.limit : gate;  // not fminf, which would hide a NaN
  const float square = fminf(gate * gate, kSaturated);
  const float y =
      gate * (activation.linear + square * (activation.cubic + square * activation.quintic));
  return activation.squared_relu ? gate * fmaxf(gate, 0) : weigh<Wide>(gate, y);
}

template <Element Wide>
__device__ float capped(const SoftCap& cap, float value) {
  float tanh = value * cap.inverse;
  if constexpr (Wide == Element::fp16) {
    // Near 0 the difference would lose its digits.
    tanh = fabsf(tanh) < 0.05F ? tanh - tanh * tanh * tanh / 3 : 2 * sigmoid(2 * tanh) - 1;
  } else {
    asm("tanh.approx.f32 %0, %0;" : "+f"(tanh));
  }
  return cap.bound * tanh;
}

template <Element Wide>
__device__ float situ(const Activation& activation, float gate, float up) {
  return weigh<Wide>(capped<Wide>(activation.gate_cap, gate), 0.5F * gate) *
         (activation.up_cap.bound == 0 ? up : capped<Wide>(activation.up_cap, up));
}

// The usual activation, with none of the tests and terms that the general one needs.
template <Element Wide>
__device__ void swiglu(Fragment& gates, const Fragment& ups) {
#pragma unroll
  for (int i = 0; i < 4; ++i) gates[i] = weigh<Wide>(gates[i], 0.5F * gates[i]) * ups[i];
}

// If gated, the results replace the first tile, and the second is of no further use.
template <Element Wide>
__device__ void activate(const Activation& activation, bool gated, Fragment& first,
                         Fragment& second) {
  if (activation.gate_cap.bound != 0) {
#pragma unroll
    for (int i = 0; i < 4; ++i) first[i] = situ<Wide>(activation, first[i], second[i]);
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) first[i] = activate<Wide>(activation, first[i]);
  if (gated) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float up =
          fabsf(second[i]) > activation.limit ? copysignf(activation.limit, second[i]) : second[i];
      first[i] *= up + activation.up_offset;
    }
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) second[i] = activate<Wide>(activation, second[i]);
  }
}

// Stores a lane's results for one of its two tokens.
template <Element Wide>
__device__ void store_results(uint16_t* at, bool gated, const Fragment& first,
                              const Fragment& second, int token) {
  const uint32_t low = pack<Wide>(first[token], first[2 + token]);
  if (gated) return store(at, Packed<1>{low});
  store(at, Packed<2>{low, pack<Wide>(second[token], second[2 + token])});
}

}  // namespace cubinet::kernels::experts
