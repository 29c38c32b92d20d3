#include "ops/plan.hpp"

#include <algorithm>
#include <tuple>

#include "ops/cost.hpp"
#include "ops/rules.hpp"

namespace cubinet::ops {
namespace {

using kernels::Layout;

constexpr int kMaxCluster = 8;

// Whatever the counts on the device are.
int64_t most_tiles(const Shape& shape, const Tiling& tiling) {
  int64_t down = ceil_div(shape.m, tiling.rows);
  if (shape.layout == Layout::masked) down *= shape.groups;
  if (shape.layout == Layout::offsets) down = std::min<int64_t>(down + shape.groups - 1, shape.m);
  return down * ceil_div(shape.n, tiling.columns);
}

void add_plans(const Shape& shape, const Tiling& tiling, std::vector<Plan>& plans) {
  const int64_t tiles = most_tiles(shape, tiling);
  if (tiles > kMaxExtent) Rules("gemm").refuse("the output has too many tiles. Split the problem.");
  const int64_t slots = int64_t{shape.sms} * (shape.capped ? 1 : tiling.blocks);
  const auto add = [&](int64_t blocks, int split, bool paired) {
    Plan plan{tiling, static_cast<int>(blocks), split, paired};
    plan.cost = cost_of(shape, plan);
    plans.push_back(plan);
  };
  add(std::min(tiles, slots), 1, false);
  if (std::min(tiles, slots) > shape.sms) add(shape.sms, 1, false);
  if (tiling.hopper && tiles > 1 && slots > 1) add(std::min(tiles + 1, slots) / 2 * 2, 1, true);
  const auto fits = [&](int64_t blocks, int cluster) {
    return cluster <= kMaxCluster &&
           blocks <= std::min(slots, sms_for(shape, cluster) * tiling.blocks);
  };
  for (int split = 2; split <= std::min(tiling.max_split, shape.steps); ++split) {
    if (fits(tiles * split, split)) add(tiles * split, split, false);
    const int64_t paired = ceil_div(tiles, 2) * 2 * split;
    if (tiles > 1 && fits(paired, 2 * split)) add(paired, split, true);
  }
}

}  // namespace

std::vector<Plan> rank_plans(const Shape& shape, std::span<const Tiling> tilings) {
  std::vector<Plan> plans;
  for (const Tiling& tiling : tilings) {
    if (!tiling.hopper || !shape.portable_only) add_plans(shape, tiling, plans);
  }
  std::stable_sort(plans.begin(), plans.end(), [](const Plan& a, const Plan& b) {
    return std::tuple(!a.tiling.hopper, a.cost) < std::tuple(!b.tiling.hopper, b.cost);
  });
  return plans;
}

}  // namespace cubinet::ops
