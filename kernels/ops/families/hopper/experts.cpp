#include "ops/families/hopper/experts.hpp"

#include "ops/families/hopper/expert_maps.hpp"

namespace cubinet::ops::hopper {
namespace {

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

void launch_sorted(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer,
                   const SortedWorkspace& space) {
  const SortedLayer sorted(queue, variant, layer, space);
  const Grid grid = sorted.grid();
  kernels::HopperExperts experts{.gemms = {sorted.gate_up(), sorted.down()},
                                 .x_scales = sorted.at<uint16_t>(space.x_scales),
                                 .activation_scales = sorted.at<uint16_t>(space.activation_scales),
                                 .scales_per_step = space.scales_per_step,
                                 .sorted = sorted.sorted(),
                                 .activation = layer.activation};
  const Device::ContextGuard context(queue.device());
  encode_activations(experts.activations, experts.gemms[1], layer.rows());
  encode_output(experts.outputs[0], experts.gemms[0], layer.rows(), variant.tokens);
  encode_output(experts.outputs[1], experts.gemms[1], layer.rows(),
                variant.kernel.constant("staged_tokens"));
  for (int i = 0; i < 2; ++i) {
    const ExpertMatrix& matrix = experts.gemms[i].matrix;
    if (layer.traits().packed()) {
      encode_blocks(experts.tiles[i][0], matrix, layer.choices.experts);
    } else {
      for (int tile = 0; tile < 2; ++tile)
        encode_tile(experts.tiles[i][tile], matrix, layer.traits().bits, layer.choices.experts,
                    tile);
    }
  }
  sorted.prepare();
  queue.launch(variant.kernel, grid, experts);
  sorted.combine_results();
}

}  // namespace

SortedWorkspace sorted_workspace(const LayerProblem& layer) {
  return {layer, layer.traits().rows == Element::fp8};
}

HopperExperts::HopperExperts(const Family& family, const ExpertsSource& source) : Experts(family) {
  for (const Kernel& kernel : source.kernels) {
    const std::string_view implementation = kernel.info().implementation;
    if (implementation == family.implementation()) sorted_.emplace_back(kernel);
    if (implementation == kFewTokensImplementation && loads(kernel)) few_tokens_.emplace(kernel);
  }
  std::ranges::sort(sorted_, {}, &SortedVariant::tokens);
}

bool HopperExperts::try_launch(const Queue& queue, const LayerProblem& layer) const {
  if (steps_are_faster(layer)) return false;
  if (few_tokens_ && few_tokens_->try_launch(queue, layer)) return true;
  // The kernel would round such tokens again, to give each one scale. The steps do not.
  if (layer.composable && layer.format == ExpertFormat::fp8 && layer.has_block_scaled_x())
    return false;
  // This is less than the steps need, unless FP8 experts are so narrow that x outweighs the gates.
  const SortedWorkspace space = sorted_workspace(layer);
  if (sorted_.empty() || space.size() > layer.workspace_size) return false;
  const SortedVariant& variant = best_variant(queue, layer);
  if (!loads(variant.kernel)) return false;
  launch_sorted(queue, variant, layer, space);
  return true;
}

const SortedVariant& HopperExperts::best_variant(const Queue& queue,
                                                 const LayerProblem& layer) const {
  // Two small blocks on an SM hide more of the latency of widening 4-bit weights, but each is
  // slower. They need enough tiles to end together, and room for the rows of skewed routing.
  const SortedVariant& small = sorted_.front();
  // Each further tile reads the weights again, which costs half as much with 4 bits.
  const int64_t room = int64_t{small.tokens} * (layer.traits().bits == 4 ? 2 : 1);
  const bool has_room = 3 * layer.rows() <= room * layer.choices.id_limit;
  const bool fills =
      layer.expected_experts() * ceil_div(layer.gate_up.slabs, kernels::kTileSlabs) >=
      int64_t{small.blocks_per_sm} * queue.sms();
  return has_room && fills && !queue.capped() ? small : sorted_.back();
}

}  // namespace cubinet::ops::hopper
