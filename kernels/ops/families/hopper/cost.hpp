// Estimates the time of a Hopper plan, from what it needs of an SM, of L2 and of memory.
#pragma once

#include "ops/families/plan.hpp"

namespace cubinet::ops::hopper {

// In microseconds, unless said otherwise. A "line" is 128 bytes: one step of one row.
struct Rates {
  // For one step of one warpgroup.
  double per_column;
  double per_scaled_column;
  double per_scale;
  double lone_scaling;  // a share more, where no other warpgroup multiplies while this one scales
  double step_latency;
  double third_warpgroup;  // a share more of the whole time

  double sm_per_line;
  double per_part_line;  // a share more for each further part, whose neighbours read other lines
  double odd_pairing;    // a share more, where an odd count of tiles down leaves pairs unlike
  double short_ring;     // a share more, for a block that has an SM to itself but half its stages
  double l2_per_line;
  double multicast_saving;  // the share of a line that it saves in L2, for each block of a pair
  double power_per_result;  // for one step: the GPU lowers its clock as more of it multiplies
  double memory_per_line;
  // Memory is fastest with few rows being read at once. These are shares of its time.
  double per_second_block;
  double per_tile_column;
  // The share of the weights that is read from memory again, if no pair shares them.
  double rereading;

  // Shares of the whole time, for two blocks on an SM.
  double shared_sm;
  double crowded_clusters;  // of more than four blocks

  double per_tile;
  double per_group_tile;
  double per_paired_group_tile;  // both tiles are looked up
  double per_result;
  double per_swapped_result;
  // Shares more of those. The widest tiles store slowly, and a last box may overlap.
  double wide_store;
  double overlapping_box;

  // Once for the launch.
  double per_tile_row;
  double per_pair;
  double per_split;
  double per_split_result;
  double per_result_by_warps;  // in place of that, for each result that goes to another block
  double per_help;
  double per_helped_result;  // for each part
  double large_clusters;     // of more than two blocks, if they fill the GPU
  double whole_sm_clusters;  // of blocks that each need an empty SM
  double no_room_beside;     // for a like kernel to set up meanwhile
};

// For dense GEMMs, and then for grouped ones. bench/kernels/tune.py writes these.
inline constexpr Rates kRates[] = {
#include "ops/families/hopper/rates.inc"
};

inline const Rates& rates_for(const Shape& shape) { return kRates[shape.dense() ? 0 : 1]; }

// The SMs that clusters of this size can count on.
int64_t sms_for(const Shape& shape, int cluster);

// Only the order that this gives matters. For a swapped plan, `shape` is the transposed one.
double cost_of(const Rates& rates, const Shape& shape, Tile tile, int blocks_per_sm,
               const Plan& plan);

}  // namespace cubinet::ops::hopper
