// A whole MoE layer, made of the other operators.
#pragma once

#include "ops/queue.hpp"

namespace cubinet::ops {

size_t workspace_size(const cubinet_moe_args& args);
void run_layer(const Queue& queue, cubinet_moe_args args);

}  // namespace cubinet::ops
