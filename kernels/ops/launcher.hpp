// The host's half of one CUTLASS kernel. The build makes one for each in the manifest.
#pragma once

#include <span>

#include "ops/plan.hpp"

namespace cubinet::ops {

struct AdaptedCall {
  kernels::PlainGemm gemm;

  // Of a grouped GEMM.
  void* tensor_maps = nullptr;
  void* table = nullptr;
  int entries = 0;
  bool second_half = false;  // of SwiGLU: the ups, with the gates in D
};

// CUTLASS keeps a map of A, B, C and D for each block.
inline constexpr size_t kTensorMapsBytes = 4 * sizeof(kernels::TensorMap) * kMaxAdapterSms;

class Queue;

struct Launcher {
  struct Key {
    kernels::Element type;
    bool grouped;
    int rows;
    int columns;

    bool operator==(const Key&) const = default;
  };

  Key key;
  int generation;  // of the GPUs that it is for
  bool swapped;
  // It needs the card's context.
  void (*launch)(const Queue& queue, const Plan& plan, const AdaptedCall& call);
};

// Empty if the library is built without the adapter.
std::span<const Launcher> launchers();

}  // namespace cubinet::ops
