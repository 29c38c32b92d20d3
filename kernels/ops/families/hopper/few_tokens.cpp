#include "ops/families/hopper/few_tokens.hpp"

#include <cmath>

#include "ops/steps/steps.hpp"

namespace cubinet::ops::hopper {
namespace {

using kernels::kFewWarps;

// If every block can be resident, each gets as many warps as that allows. Otherwise small blocks
// follow each other more closely, unless they are so long that the last would leave a tail.
int gate_up_warps(const Queue& queue, const LayerProblem& layer, int warps_on_sm) {
  constexpr int kSmallWarps = 4;
  constexpr int kLongSteps = 32;
  const int64_t per_sm = ceil_div(layer.expected_experts() * layer.gate_up.slabs, queue.sms());
  const int64_t steps = layer.gate_up.steps;
  const bool is_long = !layer.traits().packed() && steps >= kLongSteps;
  const int64_t most = kSmallWarps * per_sm < warps_on_sm ? ceil_div(warps_on_sm, per_sm)
                                                          : (is_long ? 2 : 1) * kSmallWarps;
  return static_cast<int>(ceil_div(steps, ceil_div(steps, most)));  // with equal shares of K
}

// E2M1 that was packed for FP8 rows is slow to widen. Sorting pays once there are enough weights,
// and the second GEMM's tiles fill the GPU. Tokens share their popular experts, so the experts that
// they reach grow more slowly than the tokens do.
bool is_better_sorted(const Queue& queue, const LayerProblem& layer) {
  constexpr double kWeightsPerSm = 1.25e6;
  if (layer.format != ExpertFormat::mxfp4_fp8 && layer.format != ExpertFormat::nvfp4_fp8)
    return false;
  const kernels::Choices& choices = layer.choices;
  const double reached =
      std::min<double>(choices.top_k * std::pow(choices.tokens, 0.75), choices.id_limit);
  const double per_sm = reached * choices.experts / choices.id_limit / queue.sms();
  const double weights = (double(layer.gate_up.n) + layer.intermediate()) * layer.hidden();
  const auto tiles = static_cast<double>(ceil_div(layer.down.slabs, kernels::kTileSlabs));
  return per_sm * weights >= kWeightsPerSm && per_sm * tiles >= 1;
}

}  // namespace

std::optional<FewTokensVariant> find_few_tokens(const Queue& queue,
                                                std::span<const Kernel> listed) {
  std::optional<Kernel> gate_up;
  std::optional<Kernel> down;
  for (const Kernel& kernel : listed) {
    const std::string_view implementation = kernel.info().implementation;
    if (implementation == "hopper_few_gate_up") gate_up = kernel;
    if (implementation == "hopper_few_down") down = kernel;
  }
  if (!gate_up || !down || !loads(*gate_up) || !loads(*down)) return std::nullopt;
  int cluster = kernels::kFewSplit;
  while (!queue.fits_cluster(*down, 32 * kFewWarps, cluster)) cluster /= 2;
  return FewTokensVariant{*gate_up, *down, static_cast<int>(gate_up->constant("warps")), cluster};
}

bool suits_few_tokens(const Queue& queue, const LayerProblem& layer) {
  // These kernels have many small blocks, which no cap could hold to some SMs.
  return layer.choices.tokens <= kernels::kFewTokens && layer.choices.top_k <= kernels::kFewTopK &&
         !queue.capped() && !is_better_sorted(queue, layer);
}

void run_few_tokens(const Queue& queue, const FewTokensVariant& variant,
                    const LayerProblem& layer) {
  auto* activations = reinterpret_cast<uint16_t*>(layer.workspace);
  if (layer.fp8_x) move_fp8(queue, layer.traits().wide, *layer.fp8_x);

  kernels::FewTokens few{.matrix = layer.gate_up,
                         .choices = layer.choices,
                         .activation = layer.activation,
                         .in = layer.x,
                         .in_stride = layer.x_stride,
                         .out = activations,
                         .out_stride = layer.intermediate(),
                         .weights = layer.weights,
                         .weights_type = layer.weights_type};
  const int first_warps = gate_up_warps(queue, layer, variant.gate_up_warps);
  queue.launch(variant.gate_up,
               {.blocks = layer.gate_up.slabs,
                .threads = 32 * first_warps,
                .shared_memory = size_t(first_warps) * kernels::kFewSumsBytes,
                .rows = static_cast<uint32_t>(layer.rows())},
               few);

  few.matrix = layer.down;
  few.in = activations;
  few.in_stride = layer.intermediate();
  few.out = layer.out;
  few.out_stride = layer.out_stride;
  // One wave, with as many warps on each SM as one block may have.
  const int64_t slabs = layer.down.slabs;
  const int per_sm = slabs <= queue.sms() ? 1 : 2;
  const int warps = kFewWarps / per_sm;
  const int split = static_cast<int>(
      std::clamp<int64_t>(int64_t{per_sm} * queue.sms() / slabs, 1, variant.largest_cluster));
  queue.launch(variant.down,
               {.blocks = split,
                .threads = 32 * warps,
                .cluster = split,
                .shared_memory = size_t(warps + split) * kernels::kFewSumsBytes,
                .rows = static_cast<uint32_t>(layer.down.slabs)},
               few);
}

}  // namespace cubinet::ops::hopper
