#include "ops/gemm.hpp"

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
int band_of(const Shape& shape, const Tiling& tiling) {
  const bool short_k = shape.layout == Layout::dense && shape.steps <= 16;
  return static_cast<int>(ceil_div(std::min(short_k ? 4096 : 2048, shape.m), tiling.rows));
}

// Staggered tiles read each part of A at different times, so all of it must stay in L2.
int stagger_of(const Shape& shape) {
  constexpr int64_t kSmallA = 8 << 20;
  return int64_t{shape.m} * shape.steps * kernels::kStepBytes <= kSmallA && shape.m <= 1024 ? 7 : 0;
}

void launch_portable(const Queue& queue, const Plan& plan, const GemmOperands& operands) {
  const auto& [problem, a, b, d] = operands;
  const int64_t size = a.element_size;
  queue.launch(
      Kernel(plan.tiling.kernel), {plan.blocks, plan.tiling.threads},
      kernels::PortableGemm{problem, static_cast<const char*>(a.data),
                            static_cast<const char*>(b.data), a.strides[0] * size,
                            b.strides[0] * size, b.strides[1] * size, a.extents[0] * size});
}

void launch_hopper(const Queue& queue, const Shape& shape, const Plan& plan,
                   const GemmOperands& operands, Fresh fresh) {
  const Tiling& tiling = plan.tiling;
  Card& card = queue.toolbox().card();
  const bool reads_b_once =
      shape.expected_rows <= tiling.rows * (plan.paired && shape.layout == Layout::dense ? 2 : 1);
  // TMA is slow to fill rows past the end of A, so the box is no taller than needed. It is halved,
  // to whole swizzle patterns of 8 rows, for pairs to share and for short groups to save the rest.
  const int rows = std::min(tiling.rows, shape.m);
  const bool halves = plan.paired || (shape.layout != Layout::dense && rows > 32);
  const int box_rows = halves ? static_cast<int>(ceil_div(rows, 16)) * 8 : rows;
  const kernels::HopperGemm gemm{card.map(operands.a, box_rows),
                                 card.map(operands.b, tiling.columns / 2),
                                 card.map(operands.d, kernels::kStoreRows),
                                 operands.problem,
                                 box_rows,
                                 plan.paired ? 1 : 0,
                                 plan.split,
                                 shape.steps / plan.split,
                                 reads_b_once ? 1 : 0,
                                 fresh == Fresh::only_a ? 1 : 0,
                                 stagger_of(shape)};
  queue.launch(Kernel(tiling.kernel), {plan.blocks, tiling.threads, plan.cluster()}, gemm);
}

}  // namespace

void gemm(const Queue& queue, const cubinet_gemm_args& args, Fresh fresh) {
  const Shape shape = shape_on(queue, args);
  if (shape.m == 0 || shape.n == 0) return;
  GemmOperands operands = operands_of(args, shape);
  Toolbox& toolbox = queue.toolbox();
  const Plan plan =
      args.plan == 0 ? toolbox.best_plan(shape) : plan_at(toolbox.plans(shape), args.plan);
  operands.problem.band = band_of(shape, plan.tiling);
  if (plan.tiling.hopper) {
    launch_hopper(queue, shape, plan, operands, fresh);
  } else {
    launch_portable(queue, plan, operands);
  }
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
  described.kernel = plan.tiling.kernel;
  return described;
}

}  // namespace cubinet::ops
