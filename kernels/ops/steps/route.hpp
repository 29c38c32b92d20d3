// Chooses each token's experts: from logits, or from the tokens and a gate's weights.
#pragma once

#include "ops/gemm/planner.hpp"

namespace cubinet::ops {

void route(Planner& planner, const Queue& queue, const cubinet_route_args& args);

}  // namespace cubinet::ops
