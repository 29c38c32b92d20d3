#include "ops/steps/route.hpp"

#include <limits>
#include <optional>

#include "abi/route.hpp"
#include "ops/gemm/gemm.hpp"
#include "ops/steps/steps.hpp"

namespace cubinet::ops {
namespace {

constexpr Validator kRouteValidator("moe_route");
constexpr const char* kRouteKernel = "moe_route";

// A warp's scores and keys must fit in 48 KB of shared memory.
constexpr int64_t kMaxRoutedExperts = 4096;
constexpr int64_t kRouteMemory = 48 << 10;
constexpr int64_t kMaxExpertGroups = 32;

// All but the arrays.
kernels::Route method_of(const cubinet_route_args& args) {
  const Validator& validate = kRouteValidator;
  kernels::Route route{};
  route.logits_type = validate.type("type", args.type, {CUBINET_FP32, CUBINET_BF16, CUBINET_FP16});
  route.sigmoid = validate.within("scoring", args.scoring, CUBINET_SOFTMAX, CUBINET_SIGMOID);
  route.tokens = validate.within("tokens", args.tokens, 0);
  route.experts = validate.within("experts", args.experts, 1, kMaxRoutedExperts);
  route.groups = std::max(validate.within("groups", args.groups, 0, kMaxExpertGroups), 1);
  route.top_groups = validate.within("top_groups", args.top_groups, route.groups > 1, route.groups);
  validate.multiple("experts", args.experts, route.groups);
  const int64_t eligible = args.experts / route.groups * std::max(route.top_groups, 1);
  route.top_k = validate.within("top_k", args.top_k, 1, std::min(eligible, kMaxTopK));
  route.normalize = args.normalize;
  route.scale = args.scale == 0 ? 1 : args.scale;
  return route;
}

// The kernel's plain implementation takes logits. A GPU may have another that computes them too.
std::optional<Kernel> find_route(const Queue& queue, bool with_gate) {
  for (const Kernel& kernel : queue.device().list(kRouteKernel)) {
    if (std::string_view(kernel.info().implementation).ends_with("gate") == with_gate)
      return kernel;
  }
  return std::nullopt;
}

void launch_route(const Queue& queue, const kernels::Route& route) {
  const std::optional<Kernel> kernel = find_route(queue, false);
  if (!kernel) {
    throw Error(CUBINET_NO_KERNEL,
                std::string("the archives hold no usable variant of '") + kRouteKernel +
                    "' that takes logits. Use an archive with all of its variants.");
  }
  const int64_t per_warp = int64_t{8} * route.experts;
  Grid grid = queue.grid_for(route.tokens, static_cast<int>(kRouteMemory / per_warp));
  grid.shared_memory = grid.threads / 32 * per_warp;
  queue.launch(*kernel, grid, route);
}

// The product that gives the logits. All its arguments are checked here, under the router's names.
cubinet_gemm_args product_of(const cubinet_route_args& args) {
  const Validator& validate = kRouteValidator;
  if (args.logits != nullptr) validate.refuse("give either `logits`, or `x` and `gate`");
  if (args.type != CUBINET_BF16) validate.refuse("with `gate`, set `type` to BF16");
  const int multiple = row_multiple(kernels::kBf16);
  return {.m = args.tokens,
          .n = validate.multiple("experts", args.experts, multiple),
          .k = validate.multiple("hidden", args.hidden, multiple, 1),
          .a = validate.pointer("x", args.x, kRowAlignment),
          .a_stride = validate.row_stride("x_stride", args.x_stride, args.hidden, kernels::kBf16),
          .b = validate.pointer("gate", args.gate, kRowAlignment),
          .d = validate.pointer("scratch", args.scratch, kRowAlignment)};
}

// Each cluster reads the whole gate with 8 SMs, so this suits only small gates and batches.
bool suits_one_launch(const Queue& queue, const kernels::Route& route,
                      const cubinet_gemm_args& product) {
  constexpr int kMostTokens = 224;  // in one wave
  constexpr int kMostColumns = 4096;
  return route.bias == nullptr && route.groups == 1 && route.experts <= kernels::kGateExperts &&
         product.k % kernels::kGateStep == 0 && product.k <= kMostColumns &&
         product.m <= kMostTokens &&
         product.m * product.a_stride <= std::numeric_limits<uint32_t>::max() && !queue.capped() &&
         !queue.portable_only();
}

bool try_launch_gate(const Queue& queue, const kernels::Route& route,
                     const cubinet_gemm_args& product) {
  if (!suits_one_launch(queue, route, product)) return false;
  const std::optional<Kernel> found = find_route(queue, true);
  if (!found || !loads(*found)) return false;
  const Kernel& kernel = *found;
  const int threads = static_cast<int>(kernel.constant("threads"));
  if (!queue.fits_cluster(kernel, threads, kernels::kGateTokens)) return false;
  queue.launch(kernel,
               {.blocks = ceil_div(route.tokens, kernels::kGateTokens) * kernels::kGateTokens,
                .threads = threads,
                .cluster = kernels::kGateTokens},
               kernels::Gate{.x = static_cast<const uint16_t*>(product.a),
                             .gate = static_cast<const uint16_t*>(product.b),
                             .x_stride = static_cast<uint32_t>(product.a_stride),
                             .hidden = static_cast<uint32_t>(product.k),
                             .route = route});
  return true;
}

}  // namespace

void route(Planner& planner, const Queue& queue, const cubinet_route_args& args) {
  const Validator& validate = kRouteValidator;
  kernels::Route route = method_of(args);
  if (args.tokens == 0) return;
  if (args.bias != nullptr) route.bias = validate.pointer("bias", args.bias, 4);
  route.padding = args.padding;
  route.ids = validate.pointer("ids", args.ids, 4);
  route.weights = validate.pointer("weights", args.weights, 4);
  if (args.gate == nullptr && args.x == nullptr) {
    route.logits = validate.pointer("logits", args.logits, size_of(route.logits_type));
    route.logits_stride = validate.stride("logits_stride", args.logits_stride, args.experts);
    return launch_route(queue, route);
  }
  const cubinet_gemm_args product = product_of(args);
  if (try_launch_gate(queue, route, product)) return;
  gemm(planner, queue, product);
  route.logits = args.scratch;
  route.logits_stride = args.experts;
  launch_route(queue, route);
}

}  // namespace cubinet::ops
