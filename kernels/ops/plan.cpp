#include "ops/plan.hpp"

#include <algorithm>
#include <tuple>

#include "ops/cost.hpp"
#include "ops/rules.hpp"

namespace cubinet::ops {
namespace {

using kernels::Layout;

constexpr int kMaxCluster = 8;

// From a few thousand rows up, any M fits the usual tiles closely.
bool may_swap(const Shape& shape, const Tiling& tiling) {
  return tiling.family == Family::hopper && shape.layout == Layout::dense &&
         shape.type != kernels::Element::fp8 && tiling.rows >= 64 && shape.m <= 4096 &&
         tiling.columns < shape.m + 64;
}

// If `swapped`, the shape is already transposed.
void add_plans(const Shape& shape, const Tiling& tiling, bool swapped, std::vector<Plan>& plans) {
  const int64_t tiles = most_tiles(shape, tiling.rows, tiling.columns);
  if (tiles > kMaxExtent) Rules("gemm").refuse("the output has too many tiles. Split the problem.");
  const int64_t slots = int64_t{shape.sms} * (shape.capped ? 1 : tiling.blocks);
  const auto add = [&](int64_t blocks, int split, bool paired) {
    Plan plan{tiling, static_cast<int>(blocks), split, paired, swapped};
    plan.cost = cost_of(shape, plan);
    plans.push_back(plan);
  };
  if (tiling.family == Family::adapter) {
    // CUTLASS gives a grouped GEMM every SM, since it cannot see the counts.
    const int64_t room = std::min(shape.sms, kMaxAdapterSms) / tiling.cluster;
    const int64_t clusters = shape.layout == Layout::dense ? std::min(tiles, room) : room;
    if (clusters > 0) add(clusters * tiling.cluster, 1, tiling.cluster == 2);
    return;
  }
  add(std::min(tiles, slots), 1, false);
  // Not in a layer: blocks that start as the GEMM before ends would pair up on the first free SMs.
  if (shape.layout == Layout::dense && std::min(tiles, slots) > shape.sms) add(shape.sms, 1, false);
  if (tiling.family == Family::hopper && tiles > 1 && slots > 1)
    add(std::min(tiles + 1, slots) / 2 * 2, 1, true);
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

int64_t most_tiles(const Shape& shape, int rows, int columns) {
  int64_t down = ceil_div(shape.m, rows);
  if (shape.layout == Layout::masked) down *= shape.groups;
  if (shape.layout == Layout::offsets) down = std::min<int64_t>(down + shape.groups - 1, shape.m);
  return down * ceil_div(shape.n, columns);
}

std::vector<Plan> rank_plans(const Shape& shape, std::span<const Tiling> tilings) {
  std::vector<Plan> plans;
  for (const Tiling& tiling : tilings) {
    if (shape.has_workspace || !needs_workspace(shape, tiling))
      add_plans(shape, tiling, false, plans);
    if (may_swap(shape, tiling)) add_plans(shape.transposed(), tiling, true, plans);
  }
  std::stable_sort(plans.begin(), plans.end(), [](const Plan& a, const Plan& b) {
    return std::tuple(a.tiling.family, a.cost) < std::tuple(b.tiling.family, b.cost);
  });
  return plans;
}

}  // namespace cubinet::ops
