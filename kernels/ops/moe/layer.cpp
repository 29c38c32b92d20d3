#include "ops/moe/layer.hpp"

#include <cubinet_boundary.hpp>

#include "ops/moe/stepwise.hpp"
#include "ops/steps/route.hpp"

namespace cubinet::ops {
namespace {

constexpr const Validator& validate = kLayerValidator;

// It must serve any GPU, and biases or a map that the caller sets only later. A layer that the
// steps can run reserves nothing for the tuned families, which take it only if they fit.
size_t workspace_of(const cubinet_moe_args& args, const LayerProblem& layer) {
  if (!layer.fusable) return stepwise_workspace(args);
  if (layer.composable)
    return std::max(stepwise_workspace(args), portable_family().experts_workspace(layer));
  size_t largest = 0;
  for (const Family* family : families())
    largest = std::max(largest, family->experts_workspace(layer));
  return largest;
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
  const LayerProblem layer(args);
  return workspace_of(args, layer) + layer.widened_size();
}

void run_layer(Planner& planner, ExpertCatalog& catalog, const Queue& queue,
               cubinet_moe_args args) {
  LayerProblem layer(args);
  if (args.tokens == 0) return;
  layer.workspace_size = workspace_of(args, layer);
  validate.workspace(args.workspace_size, layer.workspace_size + layer.widened_size(),
                     "cubinet_moe_workspace");
  std::optional<cubinet_route_args> routing;
  if (args.route != nullptr) routing = take_routing(args);
  layer.set_arrays(args);
  const ExpertCatalog::List& candidates = catalog.experts(queue, layer.format);
  if (routing) route(planner, queue, *routing);

  for (const auto& experts : candidates) {
    if (queue.portable_only() && &experts->family != &portable_family()) continue;
    if (layer.fusable && experts->try_launch(queue, layer)) return;
  }
  if (layer.composable) return run_stepwise(planner, queue, args, layer);
  throw Error(CUBINET_NO_KERNEL, std::string("the archives hold no usable ") + layer.traits().name +
                                     " variant of '" + kExpertsKernel +
                                     "'. Use an archive with all of its variants.");
}

}  // namespace cubinet::ops
