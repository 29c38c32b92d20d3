#include "ops/families/hopper/family.hpp"

#include "ops/families/hopper/cost.hpp"
#include "ops/families/hopper/experts.hpp"

namespace cubinet::ops::hopper {
namespace {

// The largest that CUDA calls portable. The planner asks the driver whether one fits.
constexpr int kMaxCluster = 8;

// Describes `tensor` to TMA, in swizzled boxes of one step by `box_rows`. It needs a context.
kernels::TensorMap tensor_map(const Tensor& tensor, int box_rows) {
  // TMA only moves the bytes, so all that matters is their number.
  const int size = tensor.format.bits > 8 ? 2 : 1;
  const std::array extents{static_cast<uint64_t>(tensor.format.bytes(tensor.extents[0]) / size),
                           static_cast<uint64_t>(tensor.extents[1]),
                           static_cast<uint64_t>(tensor.extents[2])};
  const std::array pitches{static_cast<uint64_t>(tensor.pitches[0]),
                           static_cast<uint64_t>(tensor.pitches[1])};
  const std::array box{static_cast<uint32_t>(kernels::kStepBytes / size),
                       static_cast<uint32_t>(box_rows), 1U};
  const std::array steps{1U, 1U, 1U};
  kernels::TensorMap map;
  driver().encode_tensor_map(&map, size == 1 ? MapElement::uint8 : MapElement::uint16, 3,
                             tensor.data, extents.data(), pitches.data(), box.data(), steps.data(),
                             MapInterleave::none, MapSwizzle::bytes_128, MapL2Promotion::bytes_128,
                             MapFill::zeros);
  return map;
}

class HopperVariant final : public Variant {
 public:
  using Variant::Variant;

  void add_plans(const Shape& shape, std::vector<Plan>& plans) const override {
    add_grids(shape, false, plans);
    if (may_swap(shape)) add_grids(shape.transposed(), true, plans);
  }

  void launch(const Queue& queue, const Shape& shape, const Plan& plan,
              Operands& operands) const override {
    // Swapped tiles go down in pairs, so that those with the same weights run together.
    operands.problem.band = plan.swapped ? 2 : band_of(shape, tile);
    const Device::ContextGuard context(queue.device());
    const int box_rows = left_box_rows(shape, plan);
    const kernels::HopperGemm gemm{
        .a = tensor_map(plan.swapped ? operands.b : operands.a, box_rows),
        .b = tensor_map(plan.swapped ? operands.a : operands.b, tile.columns / 2),
        .d = tensor_map(operands.d, kernels::kStoreRows),
        .problem = operands.problem,
        .a_box_rows = box_rows,
        .paired = plan.paired ? 1 : 0,
        .split = plan.split,
        .part_steps = shape.steps / plan.split,
        .swapped = plan.swapped ? 1 : 0,
        .only_a_is_new = operands.only_a_is_new ? 1 : 0};
    queue.launch(kernel, {plan.blocks, threads, plan.cluster()}, gemm);
  }

 private:
  // The kernel can swap only unscaled operands of one format, for a 16-bit result. From a few
  // thousand rows up, any M fits the usual tiles closely.
  bool may_swap(const Shape& shape) const {
    const kernels::GemmFormat& format = shape.format();
    return shape.dense() && !format.scaled() && format.a == format.b && !shape.fp32_result &&
           tile.rows >= 64 && shape.m <= 4096 && tile.columns < shape.m + 64;
  }

  // If `swapped`, the shape is already transposed.
  void add_grids(const Shape& shape, bool swapped, std::vector<Plan>& plans) const {
    const PersistentGrid grid(shape, tile, blocks_per_sm_);
    const int64_t tiles = grid.tiles();
    const auto add = [&](int64_t blocks, int split, bool paired) {
      Plan plan{this, static_cast<int>(blocks), split, paired, swapped};
      plan.cost = cost_of(kRates, shape, tile, blocks_per_sm_, plan);
      plans.push_back(plan);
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

  // TMA is slow to fill rows past the end of A, so the box is no taller than needed. It is halved,
  // to whole swizzle patterns of 8 rows, for pairs to share and for short groups to save the rest.
  int left_box_rows(const Shape& shape, const Plan& plan) const {
    const int rows = std::min(tile.rows, plan.swapped ? shape.n : shape.m);
    const bool halves = plan.paired || (!shape.dense() && rows > 32);
    return halves ? static_cast<int>(ceil_div(rows, 16)) * 8 : rows;
  }

  int blocks_per_sm_ = constant("blocks");
  int max_split_ = constant("max_split");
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
