#include "ops/families/hopper/cost.hpp"

#include <numeric>

#include "ops/families/hopper/dense.hpp"

namespace cubinet::ops::hopper {
namespace {

// Those with rows to multiply. A group's last tile often fills only the first.
double busy_warpgroups(const Shape& shape, Tile tile, const Workload& load) {
  if (shape.dense()) return std::ceil(load.tile_rows / 64);
  return std::clamp(load.tile_rows / 64 + 0.25, 1.0, up(tile.rows, 64));
}

// One step of one warpgroup, on the tensor cores.
double products_time(const Rates& rates, const kernels::Format& b, Tile tile, bool lone) {
  const double columns = tile.columns;
  if (!b.scaled()) return rates.per_column * columns;
  const double scales = columns / std::gcd(tile.columns, b.block_rows);
  return (rates.per_scaled_column * columns + rates.per_scale * scales) *
         (1 + (lone ? rates.lone_scaling : 0));
}

// Within an SM, the limits of a dense tile overlap more fully than soft_max has it.
double sharp_max(double products, double latency, double lines) {
  return std::sqrt(soft_max({products * products, latency * latency, lines * lines}));
}

// Whether pairs go across, and so share the tile's rows.
bool pairs_share_rows(const Shape& shape, const Workload& load, const Plan& plan) {
  return plan.paired && (load.down < 2 || (plan.swapped && band_of(shape, plan) == 1));
}

// Reading the operands, and writing the result.
double memory_time(const Rates& rates, const Shape& shape, Tile tile, const Workload& load,
                   const Plan& plan, double per_sm) {
  const double tiles_per_weight =
      plan.swapped ? up(shape.n, tile.columns) : load.down * shape.groups / load.groups;
  const bool shared = plan.paired && (!plan.swapped || pairs_share_rows(shape, load, plan));
  const double again = shared ? 0 : rates.rereading * std::clamp(tiles_per_weight - 1, 0.0, 1.0);
  const double b_rows = load.groups * shape.n;
  const double a_rows = load.rows * shape.groups;
  const double lines = (b_rows + a_rows + again * (plan.swapped ? a_rows : b_rows)) * shape.steps +
                       a_rows * shape.n / 64;
  return rates.memory_per_line * lines *
         (1 + rates.per_second_block * (per_sm - 1) +
          rates.per_tile_column * (plan.swapped ? tile.rows : tile.columns));
}

// For one result of a tile.
double store_time(const Rates& rates, const Plan& plan) {
  const int columns = plan.used.columns;
  const bool overlaps = !plan.swapped && columns % kernels::kStoreColumns != 0;
  return (plan.swapped ? rates.per_swapped_result : rates.per_result) *
         (1 + (columns > 3 * kernels::kStoreColumns ? rates.wide_store : 0)) *
         (1 + (overlaps ? rates.overlapping_box : 0));
}

// What a launch pays once, to start its blocks and to add up a split.
double launch_time(const Rates& rates, const Shape& shape, Tile tile, int blocks_per_sm,
                   const Plan& plan, double blocks, double tile_rows) {
  const double results = tile_rows * plan.used.columns;
  const double per_result = kernels::deals_warps(static_cast<int>(tile_rows), plan.split)
                                ? rates.per_result_by_warps * (plan.split - 1) / plan.split
                                : rates.per_split_result;
  const bool fills_half = shape.dense() && 2 * blocks > shape.sms * blocks_per_sm;
  return rates.per_tile_row * tile.rows + (plan.paired ? rates.per_pair : 0) +
         (plan.split > 1 ? rates.per_split + per_result * results : 0) +
         (plan.helped_parts > 0 ? rates.per_help : 0) +
         rates.per_helped_result * results * plan.helped_parts +
         (plan.cluster() > 2 ? rates.large_clusters * blocks / shape.sms : 0) +
         (plan.cluster() > 1 && blocks_per_sm == 1 ? rates.whole_sm_clusters : 0) +
         (fills_half ? rates.no_room_beside : 0);
}

}  // namespace

// A cluster lies within one group of about 16 SMs, and some groups have fewer.
int64_t sms_for(const Shape& shape, int cluster) {
  if (cluster <= 2) return shape.sms;
  return int64_t{shape.sms} * 10 / 11 * (16 - 16 % cluster) / 16;
}

double cost_of(const Rates& rates, const Shape& shape, Tile whole, int blocks_per_sm,
               const Plan& plan) {
  const Tile tile = plan.used;
  const bool helped = plan.helped_parts > 0;
  const Workload load(shape, tile);
  const bool dense = shape.dense();
  const double columns = tile.columns;
  const double jobs = load.tiles * plan.split;
  const double blocks = helped ? plan.blocks : std::min<double>(plan.blocks, jobs);
  const double per_sm = std::ceil(blocks / static_cast<double>(sms_for(shape, plan.cluster())));
  const double whole_waves = std::ceil(jobs / blocks);
  const double waves = dense ? whole_waves : (whole_waves + jobs / blocks) / 2;
  const double box = std::min(tile.rows, shape.m);
  const double a_lines = dense || box <= 32 ? box : std::clamp(1.25 * load.tile_rows, box / 2, box);
  const double results = load.tile_rows * columns;

  const double warpgroups = per_sm * busy_warpgroups(shape, tile, load);
  const double products = products_time(rates, shape.format().b, tile, warpgroups < 1.5);
  const double past_the_end = std::max(columns - shape.n, 0.0);  // these lines count twice
  const bool across = pairs_share_rows(shape, load, plan);
  const bool odd = dense && plan.paired && !across && std::fmod(load.down, 2) == 1;
  const double apart = 1 + rates.per_part_line * (plan.split - 1);
  const double per_line = rates.sm_per_line * (1 + (odd ? rates.odd_pairing : 0)) * apart;
  const double lines = per_sm * per_line * (a_lines + columns + past_the_end);
  const double step = dense ? sharp_max(warpgroups * products, rates.step_latency, lines)
                            : soft_max({warpgroups * products, rates.step_latency, lines});
  const double lookups = rates.per_group_tile + (plan.paired ? rates.per_paired_group_tile : 0);
  const double per_tile = rates.per_tile + (dense ? 0 : lookups);
  const double saved = helped ? shape.steps - owner_steps(shape, plan) : 0;
  const double on_sm = (waves * up(shape.steps, plan.split) - saved) * step +
                       waves * (per_tile + store_time(rates, plan) * results);

  const double all_steps = load.tiles * shape.steps;
  const double shared = !plan.paired ? 0 : across ? a_lines : columns;
  const double in_l2 =
      rates.l2_per_line * all_steps * (a_lines + columns - shared * rates.multicast_saving) * apart;
  const double in_power = rates.power_per_result * shape.m * shape.n * shape.steps;
  const double in_memory = memory_time(rates, shape, tile, load, plan, per_sm);

  const double starved = dense && per_sm < blocks_per_sm ? rates.short_ring * on_sm : 0;
  const double crowding = rates.shared_sm + (plan.cluster() > 4 ? rates.crowded_clusters : 0);
  const double more = (per_sm > 1 ? crowding : 0) + (whole.rows > 128 ? rates.third_warpgroup : 0);
  return (soft_max({on_sm, in_l2 + in_power, in_memory}) + starved) * (1 + more) +
         launch_time(rates, shape, whole, blocks_per_sm, plan, blocks, load.tile_rows);
}

}  // namespace cubinet::ops::hopper
