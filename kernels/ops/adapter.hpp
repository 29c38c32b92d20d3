// Runs a GEMM on CUTLASS's kernels, with the small kernels that go before and after them.
#pragma once

#include "ops/gemm_arguments.hpp"
#include "ops/queue.hpp"

namespace cubinet::ops {

// A grouped GEMM's table has an entry for each group or segment.
int64_t table_entries(const Shape& shape);
// The same on every GPU, so that a layer can be sized without one.
size_t adapter_workspace(int64_t entries);

void launch_adapted(const Queue& queue, const Shape& shape, const Plan& plan,
                    const GemmOperands& operands);

}  // namespace cubinet::ops
