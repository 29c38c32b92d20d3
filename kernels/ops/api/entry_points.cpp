// The functions of cubinet_ops.h. Each reads its structs, and turns exceptions into a status.
#include <cubinet_ops.h>

#include <cubinet_boundary.hpp>

#include "ops/api/handle.hpp"
#include "ops/gemm/gemm.hpp"
#include "ops/gemm/linear.hpp"
#include "ops/moe/layer.hpp"
#include "ops/moe/pack.hpp"
#include "ops/problem/layer.hpp"
#include "ops/steps/route.hpp"
#include "ops/steps/steps.hpp"

using namespace cubinet;
using boundary::guard;
using boundary::not_null;

namespace {

using Call = cubinet_ops::Call;

template <typename Args, typename Operator>
cubinet_status run(cubinet_ops* ops, const cubinet_queue* queue, const Args* args,
                   const Operator& enqueue) {
  return guard([&] {
    const Args given = boundary::read(args, "args");
    enqueue(not_null(ops, "ops")->begin(boundary::read(queue, "queue")), given);
  });
}

}  // namespace

cubinet_status cubinet_ops_open(const cubinet_options* options, cubinet_ops** ops) {
  return guard([&] {
    *not_null(ops, "ops") = nullptr;
    *ops = new cubinet_ops(boundary::read(options, "options"));
  });
}

void cubinet_ops_close(cubinet_ops* ops) { delete ops; }

cubinet_set* cubinet_ops_set(cubinet_ops* ops) {
  return ops == nullptr ? nullptr : ops->set().handle();
}

cubinet_status cubinet_gemm(cubinet_ops* ops, const cubinet_queue* queue,
                            const cubinet_gemm_args* args) {
  return run(ops, queue, args, [](const Call& call, const auto& given) {
    if (ops::is_linear(given)) return ops::linear(call.planner, call.queue, given);
    ops::gemm(call.planner, call.queue, given);
  });
}

cubinet_status cubinet_gemm_workspace(cubinet_ops* ops, const cubinet_queue* queue,
                                      const cubinet_gemm_args* args, size_t* bytes) {
  return run(ops, queue, args, [&](const Call& call, const auto& given) {
    const auto size_for = ops::is_linear(given) ? ops::linear_workspace : ops::gemm_workspace;
    *not_null(bytes, "bytes") = size_for(call.planner, call.queue, given);
  });
}

cubinet_status cubinet_gemm_plan(cubinet_ops* ops, const cubinet_queue* queue,
                                 const cubinet_gemm_args* args, cubinet_plan* plan) {
  return run(ops, queue, args, [&](const Call& call, const auto& given) {
    const auto describe = ops::is_linear(given) ? ops::describe_linear_plan : ops::describe_plan;
    boundary::write(describe(call.planner, call.queue, given), plan, "plan");
  });
}

cubinet_status cubinet_quantize_fp8(cubinet_ops* ops, const cubinet_queue* queue,
                                    const cubinet_quantize_args* args) {
  return run(ops, queue, args,
             [](const Call& call, const auto& given) { ops::quantize(call.queue, given); });
}

cubinet_status cubinet_moe_route(cubinet_ops* ops, const cubinet_queue* queue,
                                 const cubinet_route_args* args) {
  return run(ops, queue, args, [](const Call& call, const auto& given) {
    ops::route(call.planner, call.queue, given);
  });
}

cubinet_status cubinet_moe_permute(cubinet_ops* ops, const cubinet_queue* queue,
                                   const cubinet_permute_args* args) {
  return run(ops, queue, args,
             [](const Call& call, const auto& given) { ops::permute(call.queue, given); });
}

cubinet_status cubinet_moe_combine(cubinet_ops* ops, const cubinet_queue* queue,
                                   const cubinet_combine_args* args) {
  return run(ops, queue, args,
             [](const Call& call, const auto& given) { ops::combine(call.queue, given); });
}

cubinet_status cubinet_moe_packed_size(const cubinet_pack_args* args, size_t* bytes) {
  return guard([&] { *not_null(bytes, "bytes") = ops::packed_size(boundary::read(args, "args")); });
}

cubinet_status cubinet_moe_pack(cubinet_ops* ops, const cubinet_queue* queue,
                                const cubinet_pack_args* args) {
  return run(ops, queue, args,
             [](const Call& call, const auto& given) { ops::pack(call.queue, given); });
}

cubinet_status cubinet_moe_supported(const cubinet_moe_args* args) {
  return guard([&] { ops::require_supported(boundary::read(args, "args")); });
}

cubinet_status cubinet_moe_workspace(const cubinet_moe_args* args, size_t* bytes) {
  return guard(
      [&] { *not_null(bytes, "bytes") = ops::layer_workspace(boundary::read(args, "args")); });
}

cubinet_status cubinet_moe(cubinet_ops* ops, const cubinet_queue* queue,
                           const cubinet_moe_args* args) {
  return run(ops, queue, args, [](const Call& call, const auto& given) {
    ops::run_layer(call.planner, call.experts, call.queue, given);
  });
}
