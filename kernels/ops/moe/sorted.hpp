// A layer whose choices are sorted by expert, while its rows stay where they are: one launch
// prepares them, the expert kernel runs both GEMMs, and a last one combines the results.
#pragma once

#include "ops/moe/problem.hpp"
#include "ops/moe/variants.hpp"

namespace cubinet::ops {

size_t hopper_workspace(const LayerProblem& layer);
size_t portable_workspace(const LayerProblem& layer);

// The variant whose tile suits the rows that an expert can expect. There must be one.
const SortedVariant& best_variant(const Queue& queue, const std::vector<SortedVariant>& variants,
                                  const LayerProblem& layer);

void run_on_hopper(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer);
void run_portably(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer);

}  // namespace cubinet::ops
