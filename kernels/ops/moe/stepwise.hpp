// A layer of plain SwiGLU experts, made of the public steps and grouped GEMMs. It serves the GPUs
// and the sizes that no tuned family's experts take.
#pragma once

#include "ops/gemm/planner.hpp"

namespace cubinet::ops {

// The arguments are those of a LayerProblem that is composable.
size_t stepwise_workspace(const cubinet_moe_args& args);
void run_stepwise(Planner& planner, const Queue& queue, const cubinet_moe_args& args,
                  const LayerProblem& layer);

}  // namespace cubinet::ops
