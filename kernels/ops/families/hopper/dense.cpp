#include "ops/families/hopper/dense.hpp"

namespace cubinet::ops::hopper {
namespace {

// The lengths of the helpers' parts, which grow evenly. They are such that each part's sums arrive
// as the owner is ready for them.
struct Parts {
  Parts(const Shape& shape, const Plan& plan)
      : tiles(last_wave(shape.most_tiles(plan.used), plan.blocks, plan.paired)) {
    const int count = plan.helped_parts;
    const double turns = up(int64_t{tiles} * count, plan.blocks - tiles);
    // In steps, from time stamps on an H200. Each is a copy, whose time grows with the tile as a
    // step's does, and a latency.
    const double results = 1.0 * plan.used.rows * plan.used.columns;
    const double posting = 4 + 30000 / results;
    const double collecting = 2 + 5000 / results;
    growth = turns > 1 ? 0 : collecting;
    first = (shape.steps - turns * posting - growth * count * (count - 1) / 2) / (count + turns);
  }

  int start(int part) const {
    return static_cast<int>(std::lround(part * (first + growth * (part - 1) / 2)));
  }

  int tiles;
  double first;
  double growth;
};

}  // namespace

// Rows that a tile does not use are not loaded, and hold zeros, which draw little power.
int even_height(const Shape& shape, Tile tile) {
  if (tile.rows < kernels::kLeastShortenedRows || shape.m <= tile.rows) return tile.rows;
  const int64_t share = ceil_div(shape.m, ceil_div(shape.m, tile.rows));
  return static_cast<int>(ceil_div(share, kernels::kStoreRows) * kernels::kStoreRows);
}

// Swapped tiles that have the same weights should run together. With few across, pairs share those
// weights. With many, pairs go down, and share rows of A.
int band_of(const Shape& shape, const Plan& plan) {
  if (!plan.swapped) return ops::band_of(shape, plan.used);
  const int64_t across = ceil_div(shape.n, plan.used.columns);
  return plan.paired && across % 2 == 0 && across <= 6 ? 1 : 2;
}

kernels::Tiling tiling_of(const Shape& shape, const Plan& plan, int short_height,
                          bool may_overlap) {
  const auto [height, width] = plan.used;
  const auto down = static_cast<int>(ceil_div(shape.m, height));
  const auto across = static_cast<int>(ceil_div(shape.n, width));
  const int band = std::min(band_of(shape, plan), down);
  const int above_last_band = (down - 1) / band * band;
  const int rest = shape.m - (down - 1) * height;
  // TMA is slow to fill rows past the end of an operand, so the last tiles back up and repeat some
  // results, to the bit. Pairs have time to spare for it, and helped tiles add in other orders.
  const bool backs_up = may_overlap && !plan.paired && plan.helped_parts == 0;
  return {
      .tiles = down * across,
      .band_tiles = band * across,
      .band = band,
      .last_band = down - above_last_band,
      .by_band_tiles = kernels::Divisor::of(band * across),
      .by_band = kernels::Divisor::of(band),
      .by_last_band = kernels::Divisor::of(down - above_last_band),
      .last_band_start = above_last_band * across,
      .height = height,
      .width = width,
      .rows = shape.m,
      .last_row =
          backs_up ? std::max(shape.m - (rest > short_height ? height : short_height), 0) : shape.m,
      // A scaled tile must start at a multiple of its width.
      .last_column = backs_up && !shape.format().scaled() ? std::max(shape.n - width, 0) : shape.n};
}

int last_wave(int64_t tiles, int64_t blocks, bool paired) {
  const auto rest = static_cast<int>(tiles % blocks);
  return paired ? rest + rest % 2 : rest;
}

int owner_steps(const Shape& shape, const Plan& plan) {
  const Parts parts(shape, plan);
  return parts.first < 1 ? 0 : shape.steps - parts.start(plan.helped_parts);
}

kernels::Help help_of(const Shape& shape, const Plan& plan) {
  const Parts parts(shape, plan);
  kernels::Help help{.tiles = parts.tiles, .parts = plan.helped_parts};
  for (int part = 0; part <= help.parts; ++part) help.starts[part] = parts.start(part);
  help.starts[help.parts + 1] = shape.steps;
  return help;
}

}  // namespace cubinet::ops::hopper
