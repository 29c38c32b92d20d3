#include "ops/moe/layer.hpp"

#include <cubinet_boundary.hpp>

#include "ops/moe/few_tokens.hpp"
#include "ops/moe/sorted.hpp"
#include "ops/moe/steps.hpp"
#include "ops/moe/stepwise.hpp"

namespace cubinet::ops {
namespace {

constexpr const Validator& validate = kLayerValidator;

// It must serve any GPU, and biases or a map that the caller sets only later. The Hopper kernel
// needs less than the steps do, except for FP8 experts so narrow that x outweighs their gates.
size_t workspace_of(const cubinet_moe_args& args, const LayerProblem& layer) {
  const size_t portable = layer.fusable ? portable_workspace(layer) : 0;
  return std::max(portable, layer.composable ? stepwise_workspace(args) : hopper_workspace(layer));
}

// The grouped FP8 GEMM multiplies faster than the expert kernel, since no warp of it has to gather.
// With large experts and many rows for each, that outweighs the steps around it.
bool steps_are_faster(const LayerProblem& layer) {
  constexpr int kLongHidden = 5120;
  constexpr int kWideIntermediate = 2048;
  constexpr int64_t kManyRows = 512;
  return layer.composable && layer.format == ExpertFormat::fp8 && layer.hidden() >= kLongHidden &&
         layer.intermediate() >= kWideIntermediate &&
         layer.rows() >= kManyRows * layer.choices.experts;
}

// The layer then takes the choices that the router will write.
cubinet_route_args take_routing(cubinet_moe_args& args) {
  const cubinet_route_args routing = boundary::read(args.route, "route");
  if (args.ids != nullptr || args.weights != nullptr) {
    validate.refuse("give either `route`, or `ids` and `weights`");
  }
  if (routing.tokens != args.tokens || routing.top_k != args.top_k) {
    validate.refuse("`route` must have the layer's tokens and top_k");
  }
  args.ids = routing.ids;
  args.ids_type = CUBINET_INT32;
  args.weights = routing.weights;
  args.weights_type = CUBINET_FP32;
  return routing;
}

}  // namespace

size_t layer_workspace(const cubinet_moe_args& args) {
  return workspace_of(args, LayerProblem(args));
}

void run_layer(Planner& planner, ExpertCatalog& catalog, const Queue& queue,
               cubinet_moe_args args) {
  LayerProblem layer(args);
  if (args.tokens == 0) return;
  const size_t workspace = workspace_of(args, layer);
  validate.workspace(args.workspace_size, workspace, "cubinet_moe_workspace");
  std::optional<cubinet_route_args> routing;
  if (args.route != nullptr) routing = take_routing(args);
  layer.set_arrays(args);
  const ExpertVariants& variants = catalog.variants(queue, layer.format);
  if (routing) route(queue, *routing);

  if (layer.fusable && !queue.portable_only() && !steps_are_faster(layer)) {
    if (variants.few_tokens && suits_few_tokens(queue, layer))
      return run_few_tokens(queue, *variants.few_tokens, layer);
    if (!variants.hopper.empty() && hopper_workspace(layer) <= workspace) {
      const SortedVariant& variant = best_variant(queue, variants.hopper, layer);
      if (loads(variant.kernel)) return run_on_hopper(queue, variant, layer);
    }
  }
  if (layer.composable) return run_stepwise(planner, queue, args);
  if (!variants.portable) {
    throw Error(CUBINET_NO_KERNEL, std::string("the archives hold no usable ") +
                                       layer.traits().name + " variant of '" + kExpertsKernel +
                                       "'. Use an archive with all of its variants.");
  }
  run_portably(queue, *variants.portable, layer);
}

}  // namespace cubinet::ops
