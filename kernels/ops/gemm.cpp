#include "ops/gemm.hpp"

#include "ops/adapter.hpp"
#include "ops/gemm_arguments.hpp"

namespace cubinet::ops {
namespace {

using kernels::Layout;

Shape shape_on(const Queue& queue, const cubinet_gemm_args& args) {
  Shape shape = shape_of(args);
  shape.sms = queue.sms();
  shape.capped = queue.capped();
  shape.portable_only = queue.portable_only();
  return shape;
}

const Plan& plan_at(const std::vector<Plan>& plans, int rank) {
  return plans[Rules("gemm").within("plan", rank, 0, static_cast<int64_t>(plans.size()) - 1)];
}

// About 2048 rows make the tiles in flight a square. With a short K, twice as many stay in L2.
// Swapped tiles go down in pairs, so that those with the same weights run together.
int band_of(const Shape& shape, const Plan& plan) {
  if (plan.swapped) return 2;
  const bool short_k = shape.layout == Layout::dense && shape.steps <= 16;
  return static_cast<int>(ceil_div(std::min(short_k ? 4096 : 2048, shape.m), plan.tiling.rows));
}

void launch_hopper(const Queue& queue, const Shape& shape, const Plan& plan,
                   const GemmOperands& operands, Fresh fresh) {
  const Tiling& tiling = plan.tiling;
  Card& card = queue.toolbox().card();
  const Card::Context context(card);
  const Tensor& left = plan.swapped ? operands.b : operands.a;
  const Tensor& right = plan.swapped ? operands.a : operands.b;
  // TMA is slow to fill rows past the end of A, so the box is no taller than needed. It is halved,
  // to whole swizzle patterns of 8 rows, for pairs to share and for short groups to save the rest.
  const int rows = std::min(tiling.rows, plan.swapped ? shape.n : shape.m);
  const bool halves = plan.paired || (shape.layout != Layout::dense && rows > 32);
  const int box_rows = halves ? static_cast<int>(ceil_div(rows, 16)) * 8 : rows;
  const kernels::HopperGemm gemm{card.map(left, box_rows),
                                 card.map(right, tiling.columns / 2),
                                 card.map(operands.d, kernels::kStoreRows),
                                 operands.problem,
                                 box_rows,
                                 plan.paired ? 1 : 0,
                                 plan.split,
                                 shape.steps / plan.split,
                                 plan.swapped ? 1 : 0,
                                 fresh == Fresh::only_a ? 1 : 0};
  queue.launch(Kernel(tiling.kernel), {plan.blocks, tiling.threads, plan.cluster()}, gemm);
}

void launch(const Queue& queue, const Shape& shape, const Plan& plan, GemmOperands operands,
            Fresh fresh) {
  const Tiling& tiling = plan.tiling;
  operands.problem.band = band_of(shape, plan);
  switch (tiling.family) {
    case Family::hopper: return launch_hopper(queue, shape, plan, operands, fresh);
    case Family::adapter: return launch_adapted(queue, shape, plan, operands);
    case Family::portable:
      return queue.launch(Kernel(tiling.kernel), {plan.blocks, tiling.threads}, operands.plain());
  }
}

}  // namespace

void gemm(const Queue& queue, const cubinet_gemm_args& args, Fresh fresh) {
  const Shape shape = shape_on(queue, args);
  if (shape.m == 0 || shape.n == 0) return;
  const GemmOperands operands = operands_of(args, shape);
  Toolbox& toolbox = queue.toolbox();
  launch(queue, shape,
         args.plan == 0 ? toolbox.best_plan(shape) : plan_at(toolbox.plans(shape), args.plan),
         operands, fresh);
}

void gemm_by(const Plan& plan, const Queue& queue, const cubinet_gemm_args& args) {
  const Shape shape = shape_on(queue, args);
  launch(queue, shape, plan, operands_of(args, shape), Fresh::anything);
}

size_t gemm_workspace(const Queue& queue, const cubinet_gemm_args& args) {
  const Shape shape = shape_on(queue, args);
  return queue.toolbox().can_use_workspace(shape) ? adapter_workspace(table_entries(shape)) : 0;
}

cubinet_plan describe_plan(const Queue& queue, const cubinet_gemm_args& args) {
  const Shape shape = shape_on(queue, args);
  auto described = defaults<cubinet_plan>();
  if (shape.m == 0 || shape.n == 0) return described;
  const std::vector<Plan> plans = queue.toolbox().plans(shape);
  const Plan plan = args.plan == 0 ? queue.toolbox().best_plan(shape) : plan_at(plans, args.plan);
  described.count = static_cast<int32_t>(plans.size());
  described.blocks = plan.blocks;
  described.split = plan.split;
  described.paired = plan.paired ? 1 : 0;
  described.swapped = plan.swapped ? 1 : 0;
  described.kernel = plan.tiling.kernel;
  return described;
}

}  // namespace cubinet::ops
