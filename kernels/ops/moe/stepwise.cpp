#include "ops/moe/stepwise.hpp"

#include "ops/gemm/gemm.hpp"
#include "ops/problem/layer.hpp"
#include "ops/steps/steps.hpp"

namespace cubinet::ops {
namespace {

// Where each array starts in the workspace. An array is reused once its reader is done.
struct Workspace : WorkspaceLayout {
  explicit Workspace(const cubinet_moe_args& args) : format(kLayerValidator.format(args.type)) {
    const int64_t count = args.tokens * args.top_k;
    const Shape gemms{.type = format.type,
                      .layout = Layout::offsets,
                      .m = static_cast<int32_t>(count),
                      .groups = static_cast<int32_t>(args.experts)};
    for_gemms_size = largest_workspace(gemms);

    offsets = take(args.experts, sizeof(int32_t));
    positions = take(count, sizeof(int32_t));
    for_gemms = take(1, for_gemms_size);
    rows = take(count, format.d.bytes(args.hidden));
    activations = take(count, format.a.bytes(args.intermediate));
    if (!quantizes()) return;
    gates_and_ups = take(count, format.d.bytes(2 * args.intermediate));
    const int64_t blocks =
        ceil_div(std::max(args.hidden, args.intermediate), format.a.block_columns);
    scales = take(count * blocks, size_of(format.a.scale));
  }

  // Rows with scales are made by a step of their own. That step also applies SwiGLU, which is
  // otherwise the first GEMM's epilogue.
  bool quantizes() const { return format.a.scaled(); }

  const kernels::GemmFormat& format;
  size_t offsets = 0;
  size_t positions = 0;
  size_t for_gemms = 0;
  size_t for_gemms_size = 0;
  size_t rows = 0;  // the experts' inputs, then their outputs
  size_t activations = 0;
  size_t gates_and_ups = 0;
  size_t scales = 0;  // of the inputs, then of the activations; column-major, which is faster
};

}  // namespace

size_t stepwise_workspace(const cubinet_moe_args& args) { return Workspace(args).size(); }

void run_stepwise(Planner& planner, const Queue& queue, const cubinet_moe_args& args,
                  const LayerProblem& layer) {
  const Workspace space(args);
  const auto at = [&](size_t offset) -> void* {
    return static_cast<char*>(args.workspace) + offset;
  };
  auto* offsets = static_cast<int32_t*>(at(space.offsets));
  auto* positions = static_cast<int32_t*>(at(space.positions));
  auto* scales = space.quantizes() ? static_cast<float*>(at(space.scales)) : nullptr;
  const cubinet_type wide = in_api(space.format.d.element);
  const int64_t count = args.tokens * args.top_k;

  // FP8 rows take such tokens as they are, so that none is rounded twice.
  const kernels::Fp8Tokens* quantized =
      layer.fp8_x && space.quantizes() ? &layer.fp8_x->x : nullptr;
  if (layer.fp8_x && quantized == nullptr) move_fp8(queue, space.format.d.element, *layer.fp8_x);
  permute(queue,
          {.type = wide,
           .ids_type = args.ids_type,
           .tokens = args.tokens,
           .hidden = args.hidden,
           .experts = args.experts,
           .top_k = args.top_k,
           .x = layer.x,
           .x_stride = layer.x_stride,
           .ids = args.ids,
           .rows = at(space.rows),
           .scale = scales,
           .scale_row_stride = 1,
           .scale_block_stride = count,
           .offsets = offsets,
           .positions = positions},
          quantized);
  const cubinet_gemm_args first{
      .type = args.type,
      .layout = CUBINET_OFFSETS,
      .epilogue = space.quantizes() ? CUBINET_NO_EPILOGUE : CUBINET_SWIGLU,
      .m = count,
      .n = 2 * args.intermediate,
      .k = args.hidden,
      .a = at(space.rows),
      .b = args.gate_up,
      .d = at(space.quantizes() ? space.gates_and_ups : space.activations),
      .a_scale = scales,
      .a_scale_row_stride = 1,
      .a_scale_block_stride = count,
      .b_scale = args.gate_up_scale,
      .groups = args.experts,
      .index = offsets,
      .workspace = at(space.for_gemms),
      .workspace_size = space.for_gemms_size};
  gemm(planner, queue, first, PredecessorWrites::only_a);
  if (space.quantizes()) {
    quantize(queue,
             {.type = wide,
              .swiglu = 1,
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
  gemm(planner, queue, second, PredecessorWrites::only_a);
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
