#include "ops/cost.hpp"

#include <algorithm>
#include <cmath>

#include "ops/rules.hpp"

namespace cubinet::ops {

double cost_of(const Shape& shape, const Plan& plan) {
  const Tiling& t = plan.tiling;
  const double groups =
      std::min(shape.groups, shape.layout == kernels::Layout::offsets ? shape.m : shape.groups);
  const double tiles =
      groups * ceil_div(shape.expected_rows, t.rows) * ceil_div(shape.n, t.columns);
  const double blocks = std::min<double>(plan.blocks, tiles * plan.split);
  const double per_sm = std::ceil(blocks / shape.sms);
  const double waves = std::ceil(tiles * plan.split / blocks);
  const double tensor = ceil_div(t.rows, 64) * (t.columns + 16) * 2.0;
  const double load = (t.rows + t.columns * (plan.paired ? 0.5 : 1)) * 128 / 50;
  const double step = std::max(per_sm * std::max(tensor, load), 150.0);
  const double time =
      waves * (step * ceil_div(shape.steps, plan.split) + t.rows * t.columns / 32.0) / 1600;
  const double memory = groups * (shape.n + shape.expected_rows) * shape.steps * 128 / 3e6;
  return std::hypot(time, memory) + (plan.split > 1 ? 1 : 0);
}

}  // namespace cubinet::ops
