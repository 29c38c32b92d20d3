#pragma once

#include "ops/plan.hpp"

namespace cubinet::ops {

// The SMs that clusters of this size can count on.
int64_t sms_for(const Shape& shape, int cluster);

// An estimate of a plan's time, in microseconds. Only the order it gives matters. For a swapped
// plan, `shape` is the transposed one.
double cost_of(const Shape& shape, const Plan& plan);

}  // namespace cubinet::ops
