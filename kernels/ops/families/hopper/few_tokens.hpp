// A layer of a few tokens, in one launch.
#pragma once

#include <string_view>

#include "ops/core/queue.hpp"
#include "ops/problem/layer.hpp"

namespace cubinet::ops::hopper {

inline constexpr std::string_view kFewTokensImplementation = "hopper_few_tokens";

class FewTokensVariant {
 public:
  explicit FewTokensVariant(const Kernel& kernel);

  // False if the layer has too many tokens, or does not fit the GPU or its workspace.
  bool try_launch(const Queue& queue, const LayerProblem& layer) const;

 private:
  Kernel kernel_;
  int threads_;
  int workers_;            // the warps of a block that multiply
  int64_t shared_memory_;  // without the tokens
  int64_t row_padding_;
};

}  // namespace cubinet::ops::hopper
