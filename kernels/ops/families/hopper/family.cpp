#include "ops/families/hopper/family.hpp"

#include "ops/families/hopper/cost.hpp"
#include "ops/families/hopper/dense.hpp"
#include "ops/families/hopper/experts.hpp"
#include "ops/families/hopper/flags.hpp"

namespace cubinet::ops::hopper {
namespace {

// The largest that CUDA calls portable. The planner asks the driver whether one fits.
constexpr int kMaxCluster = 8;

// The most parts that one helper takes in turn.
constexpr int kMostTurns = 8;
constexpr size_t kWorkspaceAlignment = 256;

// Describes `tensor` to TMA. Boxes as wide as a step are swizzled. It needs a context.
kernels::TensorMap tensor_map(const Tensor& tensor, int box_rows,
                              int box_bytes = kernels::kStepBytes) {
  // TMA only moves the bytes, so all that matters is their number.
  const int size = tensor.format.bits > 8 ? 2 : 1;
  const std::array extents{static_cast<uint64_t>(tensor.format.bytes(tensor.extents[0]) / size),
                           static_cast<uint64_t>(tensor.extents[1]),
                           static_cast<uint64_t>(tensor.extents[2])};
  const std::array pitches{static_cast<uint64_t>(tensor.pitches[0]),
                           static_cast<uint64_t>(tensor.pitches[1])};
  const std::array box{static_cast<uint32_t>(box_bytes / size), static_cast<uint32_t>(box_rows),
                       1U};
  const std::array steps{1U, 1U, 1U};
  const MapSwizzle swizzle =
      box_bytes == kernels::kStepBytes ? MapSwizzle::bytes_128 : MapSwizzle::none;
  kernels::TensorMap map;
  driver().encode_tensor_map(&map, size == 1 ? MapElement::uint8 : MapElement::uint16, 3,
                             tensor.data, extents.data(), pitches.data(), box.data(), steps.data(),
                             MapInterleave::none, swizzle, MapL2Promotion::bytes_128,
                             MapFill::zeros);
  return map;
}

// For a box in which a warp stores its part of a swapped tile.
kernels::TensorMap transposed_map(const Tensor& d, int columns) {
  return tensor_map(d, columns, static_cast<int>(d.format.bytes(kernels::kStoreRows)));
}

// A swizzle pattern has 8 rows.
int half_of(int rows) { return static_cast<int>(ceil_div(rows, 16)) * 8; }

// In the functions that take a plan, `shape` is already transposed if the plan is swapped.
class HopperVariant final : public Variant {
 public:
  using Variant::Variant;

  void add_plans(const Shape& shape, std::vector<Plan>& plans) const override {
    const int height = shape.dense() ? even_height(shape, tile) : tile.rows;
    add_grids(shape, {.variant = this, .used = {height, tile.columns}}, plans);
    if (!may_swap(shape)) return;
    for (int width = least_columns_; width <= tile.columns; width += 8) {
      const bool least_for_its_count = ceil_div(shape.m, width - 8) > ceil_div(shape.m, width);
      if (!least_for_its_count) continue;
      add_grids(shape.transposed(), {.variant = this, .swapped = true, .used = {tile.rows, width}},
                plans);
    }
  }

  void launch(const Queue& queue, const Shape& given, const Plan& plan,
              Operands& operands) const override {
    const Shape shape = plan.swapped ? given.transposed() : given;
    const Device::ContextGuard context(queue.device());
    const int a_box_rows = left_box_rows(shape, plan);
    const int b_box_rows = right_box_rows(plan);
    kernels::HopperGemm gemm{.a = tensor_map(plan.swapped ? operands.b : operands.a, a_box_rows),
                             .b = tensor_map(plan.swapped ? operands.a : operands.b, b_box_rows),
                             .d = plan.swapped ? transposed_map(operands.d, kernels::kStoreColumns)
                                               : tensor_map(operands.d, kernels::kStoreRows),
                             .problem = operands.problem,
                             .a_box_rows = a_box_rows,
                             .b_box_rows = b_box_rows,
                             .paired = plan.paired ? 1 : 0,
                             .split = plan.split,
                             .part_steps = shape.steps / plan.split,
                             .swapped = plan.swapped ? 1 : 0,
                             .only_a_is_new = operands.only_a_is_new ? 1 : 0};
    if (const int rest = plan.used.columns % kernels::kStoreColumns; plan.swapped && rest != 0) {
      gemm.d_rest = transposed_map(operands.d, rest);
    }
    if (shape.dense()) {
      const bool adds = operands.problem.store == kernels::Store::fp32_sum;
      gemm.tiling = tiling_of(shape, plan, a_box_rows, !adds);
      gemm.unhelped_tiles = gemm.tiling.tiles;
    } else {
      gemm.problem.band = ops::band_of(shape, tile);
    }
    if (plan.helped_parts != 0) {
      gemm.help = help_in(operands, shape, plan);
      gemm.unhelped_tiles -= gemm.tiling.tiles % plan.blocks;
    }
    queue.launch(kernel, {plan.blocks, threads, plan.cluster()}, gemm);
  }

 private:
  // The kernel can swap only unscaled operands of one format, for a 16-bit result. From a few
  // thousand rows up, any M fits the usual tiles closely.
  bool may_swap(const Shape& shape) const {
    const kernels::GemmFormat& format = shape.format();
    return shape.dense() && !format.scaled() && format.a == format.b && !shape.fp32_result &&
           tile.rows >= 64 && shape.m <= 4096;
  }

  Plan priced(const Shape& shape, Plan plan) const {
    plan.cost = cost_of(rates_for(shape), shape, tile, blocks_per_sm_, plan);
    return plan;
  }

  // `tiled` says how D is cut into tiles.
  void add_grids(const Shape& shape, const Plan& tiled, std::vector<Plan>& plans) const {
    const PersistentGrid grid(shape, tiled.used, blocks_per_sm_);
    const int64_t tiles = grid.tiles();
    const auto add = [&](int64_t blocks, int split, bool paired) {
      Plan plan = tiled;
      plan.blocks = static_cast<int>(blocks);
      plan.split = split;
      plan.paired = paired;
      plans.push_back(priced(shape, plan));
      if (split == 1 && takes_help_ && shape.room != 0)
        add_helped(shape, grid, plans.back(), plans);
    };
    grid.for_each_size([&](int64_t blocks) { add(blocks, 1, false); });
    if (tiles > 1 && grid.slots() > 1) add(std::min(tiles + 1, grid.slots()) / 2 * 2, 1, true);

    // A block of a split plan has one tile, so all blocks should be resident at once.
    const auto fits = [&](int64_t blocks, int cluster) {
      return cluster <= kMaxCluster &&
             blocks <= std::min(grid.slots(), sms_for(shape, cluster) * blocks_per_sm_);
    };
    for (int split = 2; split <= std::min(max_split_, shape.steps); ++split) {
      if (fits(tiles * split, split)) add(tiles * split, split, false);
      const int64_t paired = ceil_div(tiles, 2) * 2 * split;
      if (tiles > 1 && fits(paired, 2 * split)) add(paired, split, true);
    }
  }

  // Adds the best way to help the last wave of `alone`, if any is better than none.
  void add_helped(const Shape& shape, const PersistentGrid& grid, const Plan alone,
                  std::vector<Plan>& plans) const {
    const int64_t slots = grid.slots() / alone.cluster() * alone.cluster();
    const int64_t owners = last_wave(grid.tiles(), slots, alone.paired);
    if (owners == 0 || owners == slots) return;
    Plan best = alone;
    for (int parts = 1; parts <= kernels::kMostHelpedParts; ++parts) {
      const int64_t jobs = owners * parts;
      const int64_t turns = ceil_div(jobs, slots - owners);
      Plan plan = alone;
      plan.helped_parts = parts;
      plan.workspace = sums_bytes(jobs) + flags_bytes(jobs) + kWorkspaceAlignment;
      if (turns > kMostTurns || 2 * jobs > 3 * slots || plan.workspace > shape.room) break;
      const int64_t helpers = ceil_div(jobs, turns * alone.cluster()) * alone.cluster();
      plan.blocks = static_cast<int>(grid.tiles() > slots ? slots : owners + helpers);
      if (owner_steps(shape, plan) == 0) break;
      plan = priced(shape, plan);
      if (plan.cost < best.cost) best = plan;
    }
    if (best.helped_parts != 0) plans.push_back(best);
  }

  size_t sums_bytes(int64_t jobs) const { return jobs * tile.rows * tile.columns * sizeof(float); }
  size_t flags_bytes(int64_t jobs) const {
    return jobs * tile.rows / kernels::kStoreRows * sizeof(uint64_t);
  }

  kernels::Help help_in(Operands& operands, const Shape& shape, const Plan& plan) const {
    kernels::Help help = help_of(shape, plan);
    void* start = std::align(kWorkspaceAlignment, plan.workspace - kWorkspaceAlignment,
                             operands.workspace, operands.workspace_size);
    help.sums = static_cast<float*>(start);
    void* after_sums = static_cast<char*>(start) + sums_bytes(int64_t{help.tiles} * help.parts);
    help.flags = static_cast<uint64_t*>(after_sums);
    help.token = new_token();
    return help;
  }

  // TMA is slow to fill rows past the end of A, so the box is no taller than needed. It is halved
  // for pairs to share, and for short groups or a short last tile to save the rest.
  static int left_box_rows(const Shape& shape, const Plan& plan) {
    const int rows = std::min(plan.used.rows, shape.m);
    const int rest = shape.m % rows;
    const bool may_be_short = !shape.dense() || (rest != 0 && rest <= half_of(rows));
    return plan.paired || (may_be_short && rows > 32) ? half_of(rows) : rows;
  }

  // Halves that overlap are only worth it for a pair to share.
  static int right_box_rows(const Plan& plan) {
    const int rows = plan.used.columns;
    return plan.paired || rows % 16 == 0 ? half_of(rows) : rows;
  }

  int blocks_per_sm_ = constant("blocks");
  int max_split_ = constant("max_split");
  int least_columns_ = constant("least_columns");
  bool takes_help_ = constant("takes_help") != 0;
};

class HopperFamily final : public Family {
 public:
  std::string_view implementation() const override { return "hopper"; }
  std::string_view title() const override { return "Hopper"; }

  std::unique_ptr<Variant> make_variant(const VariantSource& source) const override {
    return std::make_unique<HopperVariant>(*this, source.kernel);
  }

  std::unique_ptr<Experts> make_experts(const ExpertsSource& source) const override {
    return std::make_unique<HopperExperts>(*this, source);
  }

  size_t experts_workspace(const LayerProblem& layer) const override {
    return sorted_workspace(layer).size();
  }
};

constexpr HopperFamily kFamily;

}  // namespace

const Family& family() { return kFamily; }

}  // namespace cubinet::ops::hopper
