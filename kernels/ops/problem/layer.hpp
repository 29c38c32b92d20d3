// A layer's arguments, checked and put in the form that the expert kernels take.
#pragma once

#include <algorithm>
#include <optional>

#include "ops/problem/expert_matrix.hpp"

namespace cubinet::ops {

inline constexpr Validator kLayerValidator("moe");

using kernels::kMaxFusedExperts;

// The kernels count within a matrix in 32 bits.
inline constexpr int64_t kMaxFusedExtent = 1 << 17;

struct LayerProblem {
  // It follows no pointer, and checks none.
  explicit LayerProblem(const cubinet_moe_args& args);

  // Checks the arrays, and points the kernels' arguments at them. `workspace_size` must be set.
  void set_arrays(const cubinet_moe_args& args);

  const kernels::ExpertTraits& traits() const { return traits_of(format); }
  int64_t rows() const { return int64_t{choices.tokens} * choices.top_k; }
  // How many of this GPU's experts the tokens reach at most, if they favour no GPU.
  int64_t expected_experts() const {
    return std::min<int64_t>(ceil_div(rows() * choices.experts, choices.id_limit), choices.experts);
  }
  int32_t hidden() const { return gate_up.k; }
  int32_t intermediate() const { return down.k; }
  size_t widened_size() const {
    return fp8_x ? 2 * size_t(choices.tokens) * fp8_x->move.columns : 0;
  }
  bool has_block_scaled_x() const { return fp8_x && fp8_x->x.scale_block_stride != 0; }

  ExpertFormat stored;  // as the caller has the experts
  ExpertFormat format;  // as the kernels read them
  // Whether the public steps and GEMMs can make this layer, and whether the expert kernels can.
  // One of them always holds.
  bool composable;
  bool fusable;
  ExpertMatrix gate_up{};
  ExpertMatrix down{};
  kernels::Activation activation;
  kernels::Choices choices{};

  // If the tokens arrive as FP8, this widens them into `x`, which lies behind the workspace.
  std::optional<kernels::MoveFp8> fp8_x;
  const uint16_t* x = nullptr;
  int64_t x_stride = 0;
  uint16_t* out = nullptr;
  int64_t out_stride = 0;
  const void* weights = nullptr;
  Element weights_type{};
  char* workspace = nullptr;
  size_t workspace_size = 0;  // that the kernels may use; the caller may have given more
};

// Throws unless the expert kernels take the layer. The arguments are cubinet_moe_supported's.
void require_supported(cubinet_moe_args args);

// Gives arrays their places in a workspace.
class WorkspaceLayout {
 public:
  size_t take(int64_t count, size_t element_size) {
    constexpr size_t kAlignment = 256;
    const size_t start = size_;
    size_ = (start + count * element_size + kAlignment - 1) / kAlignment * kAlignment;
    return start;
  }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

}  // namespace cubinet::ops
