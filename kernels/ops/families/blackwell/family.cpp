#include "ops/families/blackwell/family.hpp"

#include "ops/families/blackwell/launcher.hpp"

namespace cubinet::ops::blackwell {
namespace {

using kernels::Epilogue;

// A workspace holds the tensor maps, which a kernel can only rewrite at this alignment, and then
// the table that describes each group or segment.
constexpr size_t kAlignment = 128;

int64_t table_entries(const Shape& shape) {
  return shape.layout == Layout::segments ? ceil_div(shape.m, kernels::kSegmentRows) : shape.groups;
}

// The small kernels that go before and after a grouped GEMM. They are no GEMMs, but the archives
// list them under the GEMM's name, so that whatever keeps that kernel keeps them too.
struct Helpers {
  explicit Helpers(std::span<const Kernel> siblings) {
    for (const Kernel& sibling : siblings) {
      const std::string_view implementation = sibling.info().implementation;
      if (implementation == "blackwell_set_up") set_up = sibling.handle();
      if (implementation == "blackwell_dglu") dglu = sibling.handle();
    }
  }

  bool serve(const kernels::GemmFormat& format) const {
    return set_up != nullptr && (dglu != nullptr || !format.grouped_epilogues.has(Epilogue::dglu));
  }

  cubinet_kernel* set_up = nullptr;
  cubinet_kernel* dglu = nullptr;
};

class BlackwellVariant final : public Variant {
 public:
  BlackwellVariant(const Family& family, const Kernel& kernel, const Launcher& launcher,
                   const Helpers& helpers)
      : Variant(family, kernel), launcher_(launcher), helpers_(helpers) {}

  void add_plans(const Shape& shape, std::vector<Plan>& plans) const override {
    if (shape.fp32_result || shape.other_scales) return;  // CUTLASS compiles those choices in
    const PersistentGrid grid(shape, tile, 1);
    const int64_t room = std::min<int64_t>(grid.slots(), kMaxBlocks) / cluster_;
    // CUTLASS gives a grouped GEMM every SM, since it cannot see the counts.
    const auto clusters = static_cast<int>(shape.dense() ? std::min(grid.tiles(), room) : room);
    if (clusters == 0) return;
    plans.push_back({.variant = this,
                     .blocks = clusters * cluster_,
                     .paired = cluster_ == 2,
                     .cost = cost(shape, clusters)});
  }

  void launch(const Queue& queue, const Shape& shape, const Plan& plan,
              Operands& operands) const override {
    operands.problem.band = band_of(shape, tile);
    const Device::ContextGuard context(queue.device());
    CutlassCall call{operands.plain(), plan.blocks};
    if (!shape.dense()) set_up_groups(queue, shape, operands, call);
    launcher_.launch(queue, kernel, call);
    if (operands.problem.epilogue == Epilogue::dglu) launch_dglu(queue, shape, operands.problem);
    if (operands.problem.epilogue == Epilogue::swiglu) {
      call.second_half = true;
      launcher_.launch(queue, kernel, call);
    }
  }

 private:
  // Not fitted, for want of a Blackwell. In cycles per step, the products take 2 for each of
  // CUTLASS's columns, and a line of 128 bytes takes about 2 to reach an SM.
  double cost(const Shape& shape, int clusters) const {
    const double products = 2.0 * (launcher_.swapped ? tile.rows : tile.columns);
    const double lines = 2.0 * (tile.rows + tile.columns) / cluster_;
    return std::ceil(Workload(shape, tile).tiles / clusters) * soft_max({products, lines});
  }

  // Lays the workspace out, and launches the kernel that fills its table.
  void set_up_groups(const Queue& queue, const Shape& shape, Operands& operands,
                     CutlassCall& call) const {
    const size_t needed = family.workspace_size(shape);
    kGemmValidator.workspace(operands.workspace_size, needed, "cubinet_gemm_workspace");
    call.tensor_maps =
        std::align(kAlignment, needed - kAlignment, operands.workspace, operands.workspace_size);
    call.table = static_cast<char*>(call.tensor_maps) + kTensorMapsBytes;
    call.entries = static_cast<int>(table_entries(shape));
    queue.launch(
        Kernel(helpers_.set_up), queue.grid_for(call.entries),
        kernels::GroupSetUp{call.gemm, call.table, call.entries, launcher_.swapped ? 1 : 0});
  }

  void launch_dglu(const Queue& queue, const Shape& shape, kernels::GemmProblem problem) const {
    constexpr int kWarps = 8;
    problem.band = 1;
    const int64_t patches = shape.most_tiles({kernels::kDgluRows, kernels::kDgluColumns});
    queue.launch(Kernel(helpers_.dglu), queue.grid_for(patches * kWarps), problem);
  }

  const Launcher& launcher_;
  Helpers helpers_;
  int cluster_ = constant("cluster");  // blocks that make one tile
};

class BlackwellFamily final : public Family {
 public:
  std::string_view implementation() const override { return "blackwell"; }
  std::string_view title() const override { return "Blackwell"; }

  std::unique_ptr<Variant> make_variant(const VariantSource& source) const override {
    const Launcher::Key key{source.device.generation(), source.format.type, source.grouped,
                            tile_of(source.kernel)};
    const auto launcher = std::ranges::find(launchers(), key, &Launcher::key);
    if (launcher == launchers().end()) {
      source.device.warn(
          "libcubinet_ops skips Blackwell kernels that it cannot launch. Build it from the "
          "archive's manifest, with CUBINET_BLACKWELL=ON.");
      return nullptr;
    }
    const Helpers helpers(source.siblings);
    if (source.grouped && !helpers.serve(source.format)) {
      source.device.warn(
          "the grouped Blackwell kernels are skipped, as the archives lack 'blackwell_set_up' or "
          "'blackwell_dglu'. Keep those implementations when you filter an archive.");
      return nullptr;
    }
    return std::make_unique<BlackwellVariant>(*this, source.kernel, *launcher, helpers);
  }

  size_t workspace_size(const Shape& shape) const override {
    if (shape.dense()) return 0;
    return kAlignment + kTensorMapsBytes + table_entries(shape) * kernels::kTableEntryBytes;
  }

  // These kernels have never been run on the GPUs that they are meant for.
  bool needs_selfcheck(const Device& device) const override {
    return std::ranges::any_of(launchers(), [&](const Launcher& launcher) {
      return launcher.key.generation == device.generation();
    });
  }
};

constexpr BlackwellFamily kFamily;

}  // namespace

const Family& family() { return kFamily; }

}  // namespace cubinet::ops::blackwell
