#include "ops/gemm/gemm.hpp"

#include "ops/problem/overlap.hpp"

namespace cubinet::ops {
namespace {

Plan plan_at(Planner& planner, const Queue& queue, const Shape& shape, int rank) {
  if (rank == 0) return planner.best_plan(queue, shape);
  const std::vector<Plan> plans = planner.plans(shape);
  return plans[kGemmValidator.within("plan", rank, 0, std::ssize(plans) - 1)];
}

Shape shape_on(const Queue& queue, const cubinet_gemm_args& args) {
  Shape shape = shape_of(args);
  shape.sms = queue.sms();
  shape.capped = queue.capped();
  shape.portable_only = queue.portable_only();
  return shape;
}

}  // namespace

void gemm(Planner& planner, const Queue& queue, const cubinet_gemm_args& args,
          PredecessorWrites writes) {
  const Shape shape = shape_on(queue, args);
  if (shape.empty()) return;
  Operands operands = operands_of(args, shape);
  refuse_overlap(operands);
  operands.only_a_is_new = writes == PredecessorWrites::only_a;
  const Plan plan = plan_at(planner, queue, shape, args.plan);
  plan.variant->launch(queue, shape, plan, operands);
}

size_t gemm_workspace(Planner& planner, const Queue& queue, const cubinet_gemm_args& args) {
  Shape shape = shape_on(queue, args);
  const size_t needed = planner.workspace_size(shape);
  if (!shape.dense() || shape.empty() || args.split_in_workspace == 0) return needed;
  shape.has_workspace = true;
  shape.room = SIZE_MAX;
  return std::max(needed, planner.best_plan(queue, shape).workspace);
}

cubinet_plan describe_plan(Planner& planner, const Queue& queue, const cubinet_gemm_args& args) {
  const Shape shape = shape_on(queue, args);
  auto described = defaults<cubinet_plan>();
  if (shape.empty()) return described;
  described.count = static_cast<int32_t>(planner.plans(shape).size());
  const Plan plan = plan_at(planner, queue, shape, args.plan);
  described.blocks = plan.blocks;
  described.split = plan.split;
  described.paired = plan.paired ? 1 : 0;
  described.swapped = plan.swapped ? 1 : 0;
  const Tile used = plan.used == Tile{} ? plan.variant->tile : plan.used;
  described.rows = used.rows;
  described.columns = used.columns;
  described.helped_parts = plan.helped_parts;
  described.kernel = plan.variant->kernel.handle();
  return described;
}

}  // namespace cubinet::ops
