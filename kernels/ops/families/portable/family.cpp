#include "ops/families/portable/family.hpp"

#include "ops/families/sorted.hpp"

namespace cubinet::ops::portable {
namespace {

class PortableVariant final : public Variant {
 public:
  using Variant::Variant;

  void add_plans(const Shape& shape, std::vector<Plan>& plans) const override {
    PersistentGrid(shape, tile, blocks_per_sm_).for_each_size([&](int64_t blocks) {
      plans.push_back(
          {.variant = this, .blocks = static_cast<int>(blocks), .cost = cost(shape, blocks)});
    });
  }

  void launch(const Queue& queue, const Shape& shape, const Plan& plan,
              Operands& operands) const override {
    operands.problem.band = band_of(shape, tile);
    queue.launch(kernel, {plan.blocks, threads}, operands.plain());
  }

 private:
  // Not fitted: it prefers large tiles, for as long as those fill the GPU.
  double cost(const Shape& shape, int64_t blocks) const {
    const double step = tile.rows * tile.columns / 64.0 + tile.rows + tile.columns;
    const double waves = std::ceil(Workload(shape, tile).tiles / shape.sms);
    return waves * step / std::sqrt(up(blocks, shape.sms));
  }

  int blocks_per_sm_ = constant("blocks");
};

// The rows keep their 16 bits, whatever the format.
SortedWorkspace sorted_workspace(const LayerProblem& layer) { return {layer, false}; }

class PortableExperts final : public Experts {
 public:
  PortableExperts(const Family& family, const Kernel& kernel) : Experts(family), variant_(kernel) {}

  // It takes only what the steps and the grouped GEMMs cannot run.
  bool try_launch(const Queue& queue, const LayerProblem& layer) const override {
    if (layer.composable) return false;
    const SortedLayer sorted(queue, variant_, layer, sorted_workspace(layer));
    const Grid grid = sorted.grid();
    sorted.prepare();
    queue.launch(variant_.kernel, grid,
                 kernels::PortableExperts{sorted.gate_up(), sorted.sorted(), layer.activation, 0});
    queue.launch(variant_.kernel, grid,
                 kernels::PortableExperts{sorted.down(), sorted.sorted(), layer.activation, 1});
    sorted.combine_results();
    return true;
  }

 private:
  SortedVariant variant_;
};

class PortableFamily final : public Family {
 public:
  std::string_view implementation() const override { return "portable"; }
  std::string_view title() const override { return "portable"; }

  std::unique_ptr<Variant> make_variant(const VariantSource& source) const override {
    return std::make_unique<PortableVariant>(*this, source.kernel);
  }

  std::unique_ptr<Experts> make_experts(const ExpertsSource& source) const override {
    std::unique_ptr<Experts> experts;
    for (const Kernel& kernel : source.kernels) {
      if (kernel.info().implementation == implementation())
        experts = std::make_unique<PortableExperts>(*this, kernel);
    }
    return experts;
  }

  size_t experts_workspace(const LayerProblem& layer) const override {
    return sorted_workspace(layer).size();
  }
};

constexpr PortableFamily kFamily;

}  // namespace

const Family& family() { return kFamily; }

}  // namespace cubinet::ops::portable
