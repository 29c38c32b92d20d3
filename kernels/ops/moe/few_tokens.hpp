// A layer of a few tokens on Hopper, in two launches.
#pragma once

#include "ops/moe/problem.hpp"
#include "ops/moe/variants.hpp"

namespace cubinet::ops {

bool suits_few_tokens(const Queue& queue, const LayerProblem& layer);

// Its workspace is the activations alone, so any other way's is enough.
void run_few_tokens(const Queue& queue, const FewTokensVariant& variant, const LayerProblem& layer);

}  // namespace cubinet::ops
