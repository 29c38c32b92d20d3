// The rates are least-squares fits, in microseconds, to what bench/kernels/sweep.py measured for
// random shapes on an H100 and an H200. A "line" is 128 bytes: one step of one row.
#include "ops/cost.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/rules.hpp"

namespace cubinet::ops {
namespace {

// For one step of one warpgroup.
constexpr double kPerColumn = 9.0e-4;
constexpr double kPerFp8Column = 9.8e-4;
constexpr double kPerFp8Scale = 2.5e-3;
constexpr double kStepLatency = 0.066;
constexpr double kPairLatency = 0.024;

constexpr double kSmPerLine = 7.6e-4;
constexpr double kL2PerLine = 4.7e-6;
constexpr double kMemoryPerLine = 2.86e-5;
// Memory is fastest with few rows being read at once.
constexpr double kPerSecondBlock = 0.06;
constexpr double kPerWideTile = 0.071 / 128;

constexpr double kPerTile = 0.11;
constexpr double kPerPairedGroupTile = 0.29;  // both tiles are looked up
constexpr double kPerResult = 2.16e-5;
constexpr double kPerSwappedResult = 6.2e-5;
constexpr double kPerSplit = 0.53;
constexpr double kPerSplitResult = 1.74e-4;
constexpr double kPerClusterBlock = 0.035;

// Limits that overlap, though not perfectly.
double soft_max(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time;
  return std::sqrt(sum);
}

double up(int64_t value, int64_t divisor) { return static_cast<double>(ceil_div(value, divisor)); }

// The work to expect. The counts of groups are on the device, so they are taken to be scattered.
struct Load {
  Load(const Shape& shape, const Tiling& tiling) : rows(shape.expected_rows) {
    const double per_tile = tiling.rows;
    if (shape.layout == kernels::Layout::dense) {
      down = up(shape.m, tiling.rows);
      tile_rows = std::min(rows, per_tile);
      warpgroups = std::ceil(tile_rows / 64);
    } else {
      if (shape.layout == kernels::Layout::offsets)
        rows = std::min(rows, 1.0 * shape.m / shape.groups);
      const double active = 1 - std::exp(-rows);
      down = std::max(active + rows / per_tile / 2, rows / per_tile + active / 2);
      tile_rows = std::min(rows / active, per_tile);
      warpgroups = std::clamp(tile_rows / 64 + 0.25, 1.0, up(tiling.rows, 64));
      groups = shape.groups * active;
    }
    tiles = shape.groups * down * up(shape.n, tiling.columns);
  }

  double rows;        // per group, empty ones included
  double down;        // tiles, likewise
  double groups = 1;  // that have rows
  double tiles;
  double tile_rows;
  double warpgroups;
};

// These have not been fitted: they prefer large tiles, for as long as those fill the GPU.
double portable_cost(const Shape& shape, const Plan& plan, const Load& load) {
  const Tiling& tiling = plan.tiling;
  const double step = tiling.rows * tiling.columns / 64.0 + tiling.rows + tiling.columns;
  return std::ceil(load.tiles / shape.sms) * step / std::sqrt(up(plan.blocks, shape.sms));
}

// Not fitted either, for want of a Blackwell. In cycles per step, the products take 2 for each of
// CUTLASS's columns, and a line takes about 2 to reach an SM.
double adapter_cost(const Plan& plan, const Load& load) {
  const Tiling& tiling = plan.tiling;
  const int clusters = plan.blocks / tiling.cluster;
  const double products = 2.0 * (tiling.rows < 64 ? tiling.rows : tiling.columns);
  const double lines = 2.0 * (tiling.rows + tiling.columns) / tiling.cluster;
  return std::ceil(load.tiles / clusters) * soft_max({products, lines});
}

}  // namespace

// A cluster lies within one group of about 16 SMs, and some groups have fewer.
int64_t sms_for(const Shape& shape, int cluster) {
  if (cluster <= 2) return shape.sms;
  return int64_t{shape.sms} * 10 / 11 * (16 - 16 % cluster) / 16;
}

double cost_of(const Shape& shape, const Plan& plan) {
  const Tiling& tiling = plan.tiling;
  const Load load(shape, tiling);
  if (tiling.family == Family::portable) return portable_cost(shape, plan, load);
  if (tiling.family == Family::adapter) return adapter_cost(plan, load);

  const bool dense = shape.layout == kernels::Layout::dense;
  const double columns = tiling.columns;
  const double jobs = load.tiles * plan.split;
  const double blocks = std::min<double>(plan.blocks, jobs);
  const double per_sm = std::ceil(blocks / static_cast<double>(sms_for(shape, plan.cluster())));
  const double whole_waves = std::ceil(jobs / blocks);
  const double waves = dense ? whole_waves : (whole_waves + jobs / blocks) / 2;
  const double all_rows = load.rows * shape.groups;
  const double box = std::min(tiling.rows, shape.m);
  const double a_lines = dense || box <= 32 ? box : std::clamp(1.25 * load.tile_rows, box / 2, box);
  const double results = load.tile_rows * columns;

  const double products =
      shape.type == kernels::Element::fp8
          ? kPerFp8Column * columns +
                kPerFp8Scale * columns / std::gcd(tiling.columns, kernels::kScaleBlock)
          : kPerColumn * columns;
  const double past_the_end = std::max(columns - shape.n, 0.0);  // these lines count twice
  const double step = soft_max({per_sm * load.warpgroups * products,
                                kStepLatency + (plan.paired ? kPairLatency : 0),
                                per_sm * kSmPerLine * (a_lines + columns + past_the_end)});
  const double per_tile = kPerTile + (plan.paired && !dense ? kPerPairedGroupTile : 0);
  const double on_sm = waves * (up(shape.steps, plan.split) * step + per_tile +
                                (plan.swapped ? kPerSwappedResult : kPerResult) * results);

  const double all_steps = load.tiles * shape.steps;
  const double shared = !plan.paired ? 0 : load.down >= 2 ? columns : a_lines;
  const double in_l2 = kL2PerLine * all_steps * (a_lines + columns - shared / 2);
  const double lines = (load.groups * shape.n + all_rows) * shape.steps + all_rows * shape.n / 64;
  const double in_memory =
      kMemoryPerLine * lines *
      (1 + kPerSecondBlock * (per_sm - 1) + kPerWideTile * (plan.swapped ? tiling.rows : columns));

  return soft_max({on_sm, in_l2, in_memory}) + kPerClusterBlock * (plan.cluster() - 1) +
         (plan.split > 1 ? kPerSplit + kPerSplitResult * results : 0);
}

}  // namespace cubinet::ops
