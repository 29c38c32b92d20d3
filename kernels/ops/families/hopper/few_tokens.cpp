#include "ops/families/hopper/few_tokens.hpp"

#include <cmath>

#include "abi/few_tokens.hpp"
#include "ops/steps/steps.hpp"

namespace cubinet::ops::hopper {
namespace {

using kernels::kFewSumsBytes;

// Where each array starts. Down's blocks exchange their sums in whatever follows.
struct Workspace : WorkspaceLayout {
  explicit Workspace(const LayerProblem& layer)
      : activations(take(layer.rows(), 2 * size_t(layer.intermediate()))),
        chosen(take(layer.rows(), sizeof(kernels::ChosenExpert))) {}

  size_t activations;
  size_t chosen;
};

// The fewest warps that need no more turns for `steps` than `most` would.
int64_t with_equal_shares(int64_t steps, int64_t most) {
  return ceil_div(steps, ceil_div(steps, most));
}

// If every block can be resident, each gets as many warps as that allows. Otherwise small blocks
// follow each other more closely, unless they are so long and so few that the last leave a tail.
int gate_up_warps(const Queue& queue, const LayerProblem& layer, int warps_on_sm) {
  constexpr int kSmallWarps = kernels::kFewChoices / 32;  // which listing the experts needs
  constexpr int kLongSteps = 32;
  constexpr int kFewBlocks = 8;
  constexpr int kLongBlocksOnSm = 3;
  const int64_t per_sm = ceil_div(layer.expected_experts() * layer.gate_up.slabs, queue.sms());
  const int64_t steps = layer.gate_up.steps;
  int64_t most = warps_on_sm / per_sm;
  if (most <= kSmallWarps && steps >= kLongSteps && per_sm <= kFewBlocks)
    most = warps_on_sm / kLongBlocksOnSm;
  if (most <= kSmallWarps) return kSmallWarps;
  return std::max(static_cast<int>(with_equal_shares(steps, most)), kSmallWarps);
}

struct DownGrid {
  DownGrid(int64_t slabs, int64_t parts, int64_t warps)
      : parts(static_cast<int>(parts)),
        warps(static_cast<int>(warps)),
        blocks(ceil_div(slabs * parts, warps)) {}

  bool blocks_share_slabs() const { return warps % parts != 0; }

  int parts;  // the warps that share a slab
  int warps;  // in a block
  int64_t blocks;
};

// One wave, in which the busiest SM has the fewest steps. Blocks may share slabs only if there are
// at most `most_sharing`, since each then needs room in the workspace.
DownGrid down_grid(const Queue& queue, const LayerProblem& layer, int most_warps,
                   int64_t most_sharing) {
  constexpr int64_t kBlocksOfSlab = 4;
  constexpr int kExchangeSteps = 6;  // which take as long as adding up two blocks' sums
  const int64_t slabs = layer.down.slabs;
  const int64_t steps = layer.expected_experts() * layer.down.steps;
  const auto load = [&](const DownGrid& grid) { return steps * grid.warps / grid.parts; };

  // Each block has whole slabs.
  const int64_t of_block = std::min<int64_t>(ceil_div(slabs, queue.sms()), most_warps);
  const int64_t parts = with_equal_shares(steps, most_warps / of_block);
  DownGrid best(slabs, parts, parts * of_block);
  int64_t cost = load(best);
  const auto consider = [&](const DownGrid& grid, int64_t overhead) {
    if (grid.blocks > most_sharing || load(grid) + overhead >= cost) return;
    best = grid;
    cost = load(grid) + overhead;
  };

  // Each slab has whole blocks.
  if (const int64_t of_slab = std::min(queue.sms() / slabs, kBlocksOfSlab); of_slab > 1) {
    const int64_t warps = ceil_div(with_equal_shares(steps, most_warps * of_slab), of_slab);
    consider({slabs, warps * of_slab, warps}, kExchangeSteps);
  }

  // Every warp of every SM has a part. That must gain more, since it leaves no SM to start early.
  constexpr int kLeastGain = 16;  // one in so many steps
  const int64_t most_parts = std::min(queue.sms() * most_warps / slabs, kBlocksOfSlab * most_warps);
  if (most_parts > 0) consider({slabs, most_parts, most_warps}, kExchangeSteps + cost / kLeastGain);
  return best;
}

// About what memory delivers between gate_up's last loads and down's first.
kernels::DownPrefetch prefetch_of(const LayerProblem& layer) {
  constexpr int64_t kBytes = 8 << 20;
  constexpr int64_t kLineBytes = 128;
  const int64_t bytes = layer.down.expert_bytes;
  return {.values = layer.down.values,
          .expert_bytes = bytes,
          .first_choice = static_cast<int32_t>(std::max<int64_t>(layer.rows() - kBytes / bytes, 0)),
          .block_bytes =
              static_cast<int32_t>(ceil_div(bytes, kLineBytes * layer.gate_up.slabs) * kLineBytes)};
}

// MXFP4 that was packed for FP8 rows is slow to widen. Sorting pays once there are enough weights,
// and the second GEMM's tiles fill the GPU. Tokens share their popular experts, so the experts that
// they reach grow more slowly than the tokens do.
bool is_better_sorted(const Queue& queue, const LayerProblem& layer) {
  constexpr double kWeightsPerSm = 3e6;
  if (layer.format != ExpertFormat::mxfp4_fp8) return false;
  const kernels::Choices& choices = layer.choices;
  const double reached =
      std::min<double>(choices.top_k * std::pow(choices.tokens, 0.75), choices.id_limit);
  const double per_sm = reached * choices.experts / choices.id_limit / queue.sms();
  const double weights = (double(layer.gate_up.n) + layer.intermediate()) * layer.hidden();
  const auto tiles = static_cast<double>(ceil_div(layer.down.slabs, kernels::kTileSlabs));
  return per_sm * weights >= kWeightsPerSm && per_sm * tiles >= 1;
}

}  // namespace

std::optional<FewTokensVariant> find_few_tokens(std::span<const Kernel> listed) {
  std::optional<Kernel> gate_up;
  std::optional<Kernel> down;
  for (const Kernel& kernel : listed) {
    const std::string_view implementation = kernel.info().implementation;
    if (implementation == "hopper_few_gate_up") gate_up = kernel;
    if (implementation == "hopper_few_down") down = kernel;
  }
  if (!gate_up || !down || !loads(*gate_up) || !loads(*down)) return std::nullopt;
  return FewTokensVariant{*gate_up, *down, static_cast<int>(gate_up->constant("warps")),
                          static_cast<int>(down->constant("warps"))};
}

bool suits_few_tokens(const Queue& queue, const LayerProblem& layer) {
  // gate_up has many small blocks, which no cap could hold to some SMs.
  return layer.choices.tokens <= kernels::kFewTokens && layer.choices.top_k <= kernels::kFewTopK &&
         !queue.capped() && Workspace(layer).size() <= layer.workspace_size &&
         !is_better_sorted(queue, layer);
}

void run_few_tokens(const Queue& queue, const FewTokensVariant& variant,
                    const LayerProblem& layer) {
  const auto choices = static_cast<int32_t>(layer.rows());
  const Workspace space(layer);
  auto* activations = reinterpret_cast<uint16_t*>(layer.workspace + space.activations);
  auto* chosen = reinterpret_cast<kernels::ChosenExpert*>(layer.workspace + space.chosen);
  auto* exchange = reinterpret_cast<float*>(layer.workspace + space.size());
  const int32_t sums_bytes = layer.choices.tokens * kFewSumsBytes;
  const auto room = static_cast<int64_t>(layer.workspace_size - space.size());
  const DownGrid grid = down_grid(queue, layer, variant.down_warps, room / sums_bytes);
  const int warps = gate_up_warps(queue, layer, variant.gate_up_warps);

  const kernels::FewGateUp gate_up{
      .matrix = layer.gate_up,
      .choices = layer.choices,
      .activation = layer.activation,
      .intermediate = layer.intermediate(),
      .x = layer.x,
      .x_stride = layer.x_stride,
      .activations = activations,
      .weights = layer.weights,
      .weights_type = layer.weights_type,
      .exchange_bytes =
          grid.blocks_share_slabs() ? static_cast<int32_t>(grid.blocks) * sums_bytes : 0,
      .exchange = exchange,
      .chosen = chosen,
      .prefetch = prefetch_of(layer)};
  const kernels::FewDown down{
      .matrix = layer.down,
      .chosen = chosen,
      .choices = choices,
      .tokens = layer.choices.tokens,
      .parts = grid.parts,
      .fraction = static_cast<uint32_t>(ceil_div(int64_t{1} << 31, grid.parts)),
      .by_parts = kernels::Divisor::of(grid.parts),
      .by_warps = kernels::Divisor::of(grid.warps),
      .activations = activations,
      .out = layer.out,
      .out_stride = layer.out_stride,
      .exchange = exchange};

  if (layer.fp8_x) move_fp8(queue, layer.traits().wide, *layer.fp8_x);
  queue.launch(variant.gate_up,
               {.blocks = layer.gate_up.slabs + 1,
                .threads = 32 * warps,
                .shared_memory = size_t(warps) * kernels::kFewTokens * kFewSumsBytes,
                .rows = static_cast<uint32_t>(choices)},
               gate_up);
  queue.launch(variant.down, {.blocks = grid.blocks, .threads = 32 * grid.warps}, down);
}

}  // namespace cubinet::ops::hopper
