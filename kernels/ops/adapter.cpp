#include "ops/adapter.hpp"

#include <memory>

#include "ops/launcher.hpp"

namespace cubinet::ops {
namespace {

using kernels::Epilogue;
using kernels::Layout;

// A workspace holds the tensor maps, which a kernel can only rewrite at this alignment, and then
// the table.
constexpr size_t kAlignment = 128;

void lay_out(AdaptedCall& call, void* workspace, size_t size) {
  const size_t needed = adapter_workspace(call.entries);
  if (size < needed) {
    Rules("gemm").refuse("the workspace has " + std::to_string(size) + " bytes, but needs " +
                         std::to_string(needed) + ". Ask cubinet_gemm_workspace.");
  }
  call.tensor_maps = std::align(kAlignment, needed - kAlignment, workspace, size);
  call.table = static_cast<char*>(call.tensor_maps) + kTensorMapsBytes;
}

void launch_dglu(const Queue& queue, const Shape& shape, const Plan& plan,
                 kernels::GemmProblem problem) {
  constexpr int kWarps = 8;
  problem.band = 1;
  const int64_t patches = most_tiles(shape, kernels::kDgluRows, kernels::kDgluColumns);
  queue.launch(Kernel(plan.tiling.dglu), queue.grid_for(patches * kWarps), problem);
}

}  // namespace

int64_t table_entries(const Shape& shape) {
  return shape.layout == Layout::segments ? ceil_div(shape.m, kernels::kSegmentRows) : shape.groups;
}

size_t adapter_workspace(int64_t entries) {
  return kAlignment + kTensorMapsBytes + entries * kernels::kTableEntryBytes;
}

void launch_adapted(const Queue& queue, const Shape& shape, const Plan& plan,
                    const GemmOperands& operands) {
  const Launcher& launcher = *plan.tiling.launcher;
  const Card::Context context(queue.toolbox().card());
  const kernels::PlainGemm gemm = operands.plain();
  AdaptedCall call{gemm};
  if (shape.layout != Layout::dense) {
    call.entries = static_cast<int>(table_entries(shape));
    lay_out(call, operands.workspace, operands.workspace_size);
    queue.launch(Kernel(plan.tiling.set_up), queue.grid_for(call.entries),
                 kernels::GroupSetUp{gemm, call.table, call.entries, launcher.swapped ? 1 : 0});
  }
  launcher.launch(queue, plan, call);
  if (gemm.problem.epilogue == Epilogue::dglu) launch_dglu(queue, shape, plan, gemm.problem);
  if (gemm.problem.epilogue == Epilogue::swiglu) {
    call.second_half = true;
    launcher.launch(queue, plan, call);
  }
}

}  // namespace cubinet::ops
