// Whether MXFP4 can be packed for FP8 rows without changing a value.
#pragma once

#include "ops/core/queue.hpp"

namespace cubinet::ops {

// Refuses the arguments, which are otherwise valid, if it cannot. This waits for the queue.
void expect_exact_for_fp8(const Validator& checker, const Queue& queue,
                          const cubinet_pack_args& args);

}  // namespace cubinet::ops
