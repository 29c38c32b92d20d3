// A whole MoE layer: it checks the arguments, and offers the layer to each family, then to the
// steps.
#pragma once

#include "ops/gemm/planner.hpp"
#include "ops/moe/catalog.hpp"

namespace cubinet::ops {

size_t layer_workspace(const cubinet_moe_args& args);
void run_layer(Planner& planner, ExpertCatalog& catalog, const Queue& queue, cubinet_moe_args args);

}  // namespace cubinet::ops
