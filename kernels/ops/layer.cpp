#include "ops/layer.hpp"

#include <cubinet_boundary.hpp>

#include "ops/adapter.hpp"
#include "ops/gemm.hpp"
#include "ops/steps.hpp"

namespace cubinet::ops {
namespace {

using kernels::Element;
using kernels::kScaleBlock;

const Rules kRules("moe");

// Where each array starts in the workspace. An array is reused once its reader is done.
struct Workspace {
  explicit Workspace(const cubinet_moe_args& args)
      : fp8(kRules.type("type", args.type, {CUBINET_BF16, CUBINET_FP16, CUBINET_FP8}) ==
            Element::fp8) {
    kRules.multiple("hidden", args.hidden, fp8 ? 16 : 8, 1);
    kRules.multiple("intermediate", args.intermediate, fp8 ? 16 : 8, 1);
    const int64_t count = int64_t{kRules.within("tokens", args.tokens, 0)} *
                          kRules.within("top_k", args.top_k, 1, kMaxTopK);
    kRules.within("tokens * top_k", count, 0);
    offsets = take(kRules.within("experts", args.experts, 1), 4);
    positions = take(count, 4);
    for_gemms = take(static_cast<int64_t>(adapter_workspace(args.experts)), 1);
    rows = take(count * args.hidden, 2);
    activations = take(count * args.intermediate, fp8 ? 1 : 2);
    if (!fp8) return;
    gates_and_ups = take(count * args.intermediate, 4);
    scales = take(count * ceil_div(std::max(args.hidden, args.intermediate), kScaleBlock), 4);
  }

  size_t take(int64_t count, size_t element_size) {
    constexpr size_t kAlignment = 256;
    const size_t start = size;
    size = (start + count * element_size + kAlignment - 1) / kAlignment * kAlignment;
    return start;
  }

  bool fp8;
  size_t size = 0;
  size_t offsets = 0;
  size_t positions = 0;
  size_t for_gemms = 0;
  size_t rows = 0;  // the experts' inputs, then their outputs
  size_t activations = 0;
  size_t gates_and_ups = 0;
  size_t scales = 0;  // of the inputs, then of the activations; column-major, which is faster
};

// Each step checks its own arguments, but by then earlier steps have been launched.
void check_late_arguments(const cubinet_moe_args& args, const Workspace& space) {
  if (args.workspace_size < space.size) {
    kRules.refuse("the workspace has " + std::to_string(args.workspace_size) +
                  " bytes, but needs " + std::to_string(space.size) +
                  ". Ask cubinet_moe_workspace.");
  }
  kRules.pointer("workspace", args.workspace, 16);
  kRules.pointer("gate_up", args.gate_up, 16);
  kRules.pointer("down", args.down, 16);
  kRules.pointer("out", args.out, 16);
  kRules.row_stride("out_stride", args.out_stride, args.hidden, 2);
  if (args.route == nullptr) {
    kRules.pointer("weights", args.weights,
                   size_of(kRules.type("weights_type", args.weights_type,
                                       {CUBINET_FP32, CUBINET_BF16, CUBINET_FP16})));
  }
  if (!space.fp8) return kRules.no_scales(args.gate_up_scale, args.down_scale);
  kRules.pointer("gate_up_scale", args.gate_up_scale, 4);
  kRules.pointer("down_scale", args.down_scale, 4);
}

void route_first(const Queue& queue, cubinet_moe_args& args) {
  const cubinet_route_args routing = boundary::read(args.route, "route");
  if (args.ids != nullptr || args.weights != nullptr) {
    kRules.refuse("give either `route`, or `ids` and `weights`");
  }
  if (routing.tokens != args.tokens || routing.top_k != args.top_k) {
    kRules.refuse("`route` must have the layer's tokens and top_k");
  }
  route(queue, routing);
  args.ids = routing.ids;
  args.ids_type = CUBINET_INT32;
  args.weights = routing.weights;
  args.weights_type = CUBINET_FP32;
}

}  // namespace

size_t workspace_size(const cubinet_moe_args& args) { return Workspace(args).size; }

void run_layer(const Queue& queue, cubinet_moe_args args) {
  const Workspace space(args);
  if (args.tokens == 0) return;
  check_late_arguments(args, space);
  if (args.route != nullptr) route_first(queue, args);

  const auto at = [&](size_t offset) -> void* {
    return static_cast<char*>(args.workspace) + offset;
  };
  auto* offsets = static_cast<int32_t*>(at(space.offsets));
  auto* positions = static_cast<int32_t*>(at(space.positions));
  auto* scales = space.fp8 ? static_cast<float*>(at(space.scales)) : nullptr;
  const cubinet_type wide = space.fp8 ? CUBINET_BF16 : args.type;
  const int64_t count = args.tokens * args.top_k;

  permute(queue, {.type = wide,
                  .ids_type = args.ids_type,
                  .tokens = args.tokens,
                  .hidden = args.hidden,
                  .experts = args.experts,
                  .top_k = args.top_k,
                  .x = args.x,
                  .x_stride = args.x_stride,
                  .ids = args.ids,
                  .rows = at(space.rows),
                  .scale = scales,
                  .scale_row_stride = 1,
                  .scale_block_stride = count,
                  .offsets = offsets,
                  .positions = positions});
  const cubinet_gemm_args first{.type = args.type,
                                .layout = CUBINET_OFFSETS,
                                .epilogue = space.fp8 ? CUBINET_NO_EPILOGUE : CUBINET_SWIGLU,
                                .m = count,
                                .n = 2 * args.intermediate,
                                .k = args.hidden,
                                .a = at(space.rows),
                                .b = args.gate_up,
                                .d = at(space.fp8 ? space.gates_and_ups : space.activations),
                                .a_scale = scales,
                                .a_scale_row_stride = 1,
                                .a_scale_block_stride = count,
                                .b_scale = args.gate_up_scale,
                                .groups = args.experts,
                                .index = offsets,
                                .workspace = at(space.for_gemms),
                                .workspace_size = adapter_workspace(args.experts)};
  gemm(queue, first, Fresh::only_a);
  if (space.fp8) {
    quantize(queue,
             {.swiglu = 1,
              .rows = count,
              .columns = args.intermediate,
              .x = at(space.gates_and_ups),
              .out = at(space.activations),
              .scale = scales,
              .scale_row_stride = 1,
              .scale_block_stride = count},
             offsets + args.experts - 1);
  }
  cubinet_gemm_args second = first;
  second.epilogue = CUBINET_NO_EPILOGUE;
  second.n = args.hidden;
  second.k = args.intermediate;
  second.a = at(space.activations);
  second.b = args.down;
  second.b_scale = args.down_scale;
  second.d = at(space.rows);
  gemm(queue, second, Fresh::only_a);
  combine(queue, {.type = wide,
                  .weights_type = args.weights_type,
                  .tokens = args.tokens,
                  .hidden = args.hidden,
                  .top_k = args.top_k,
                  .rows = at(space.rows),
                  .positions = positions,
                  .weights = args.weights,
                  .out = args.out,
                  .out_stride = args.out_stride});
}

}  // namespace cubinet::ops
