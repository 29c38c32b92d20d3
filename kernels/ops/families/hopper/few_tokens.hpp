// A layer of a few tokens, in two launches.
#pragma once

#include <optional>
#include <span>

#include "ops/core/queue.hpp"
#include "ops/problem/layer.hpp"

namespace cubinet::ops::hopper {

struct FewTokensVariant {
  Kernel gate_up;
  Kernel down;
  int gate_up_warps;  // that an SM holds
  int down_warps;     // the most in a block
};

// Nothing, unless both kernels are listed and load.
std::optional<FewTokensVariant> find_few_tokens(std::span<const Kernel> listed);

bool suits_few_tokens(const Queue& queue, const LayerProblem& layer);

void run_few_tokens(const Queue& queue, const FewTokensVariant& variant, const LayerProblem& layer);

}  // namespace cubinet::ops::hopper
