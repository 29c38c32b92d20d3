// A whole MoE layer: it checks the arguments, and picks one of the ways to run it.
#pragma once

#include "ops/gemm/planner.hpp"
#include "ops/moe/variants.hpp"

namespace cubinet::ops {

size_t layer_workspace(const cubinet_moe_args& args);
void run_layer(Planner& planner, ExpertCatalog& catalog, const Queue& queue, cubinet_moe_args args);

}  // namespace cubinet::ops
