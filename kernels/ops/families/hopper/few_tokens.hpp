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
  int gate_up_warps;    // that an SM should hold
  int largest_cluster;  // that this GPU, or this part of it, has room for
};

// Nothing, unless both kernels are listed and load.
std::optional<FewTokensVariant> find_few_tokens(const Queue& queue, std::span<const Kernel> listed);

bool suits_few_tokens(const Queue& queue, const LayerProblem& layer);

// Its workspace is the activations alone, so any other way's is enough.
void run_few_tokens(const Queue& queue, const FewTokensVariant& variant, const LayerProblem& layer);

}  // namespace cubinet::ops::hopper
