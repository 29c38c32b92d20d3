#include "ops/families/hopper/few_tokens.hpp"

#include <cmath>

#include "abi/few_tokens.hpp"
#include "ops/families/hopper/flags.hpp"
#include "ops/steps/steps.hpp"

namespace cubinet::ops::hopper {
namespace {

using kernels::kFewSumsBytes;

// Where each array starts. Down's blocks exchange their sums in whatever follows.
struct Workspace : WorkspaceLayout {
  Workspace(const LayerProblem& layer, int64_t blocks)
      : flags(take(blocks + 1, sizeof(uint64_t))),
        activations(take(layer.rows(), 2 * size_t(layer.intermediate()))) {}

  size_t flags;  // one for each block, and then the count of those that have passed
  size_t activations;
};

// The fewest warps that need no more turns for `steps` than `most` would.
int64_t with_equal_shares(int64_t steps, int64_t most) {
  return ceil_div(steps, ceil_div(steps, most));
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
DownGrid down_grid(const LayerProblem& layer, int64_t sms, int most_warps, int64_t most_sharing) {
  constexpr int64_t kBlocksOfSlab = 4;
  constexpr int kExchangeSteps = 6;  // which take as long as adding up two blocks' sums
  const int64_t slabs = layer.down.slabs;
  const int64_t steps = layer.expected_experts() * layer.down.steps;
  const auto load = [&](const DownGrid& grid) { return steps * grid.warps / grid.parts; };

  // Each block has whole slabs.
  const int64_t of_block = ceil_div(slabs, sms);
  const int64_t parts = with_equal_shares(steps, most_warps / of_block);
  DownGrid best(slabs, parts, parts * of_block);
  int64_t cost = load(best);
  const auto consider = [&](const DownGrid& grid, int64_t overhead) {
    if (grid.blocks > most_sharing || load(grid) + overhead >= cost) return;
    best = grid;
    cost = load(grid) + overhead;
  };

  // Each slab has whole blocks.
  if (const int64_t of_slab = std::min(sms / slabs, kBlocksOfSlab); of_slab > 1) {
    const int64_t warps = ceil_div(with_equal_shares(steps, most_warps * of_slab), of_slab);
    consider({slabs, warps * of_slab, warps}, kExchangeSteps);
  }

  // Every warp of every SM has a part. The slabs then end in the middle of blocks, so that
  // must gain more.
  constexpr int kLeastGain = 16;  // one in so many steps
  const int64_t most_parts = std::min(sms * most_warps / slabs, kBlocksOfSlab * most_warps);
  consider({slabs, most_parts, most_warps}, kExchangeSteps + cost / kLeastGain);
  return best;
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

bool suits(const Queue& queue, const LayerProblem& layer) {
  constexpr int64_t kMostSteps = 1 << 26;  // which the kernel can still divide exactly
  return layer.choices.tokens <= kernels::kFewTokens && layer.choices.top_k <= kernels::kFewTopK &&
         layer.rows() * layer.gate_up.slabs * layer.gate_up.steps < kMostSteps &&
         !is_better_sorted(queue, layer);
}

kernels::FewTokens arguments_of(const LayerProblem& layer, int64_t blocks, int workers,
                                int64_t x_pitch) {
  const auto by = [](int64_t divisor) { return kernels::Divisor::of(divisor); };
  const Workspace space(layer, blocks);
  const int64_t sums_bytes = int64_t{layer.choices.tokens} * kFewSumsBytes;
  const auto room = static_cast<int64_t>(layer.workspace_size - space.size());
  const DownGrid down = down_grid(layer, blocks, workers, room / sums_bytes);
  const size_t end = space.size() + (down.blocks_share_slabs() ? down.blocks * sums_bytes : 0);
  auto* flags = reinterpret_cast<uint64_t*>(layer.workspace + space.flags);
  return {.gate_up = layer.gate_up,
          .down = layer.down,
          .choices = layer.choices,
          .activation = layer.activation,
          .weights = layer.weights,
          .weights_type = layer.weights_type,
          .x_pitch = static_cast<int32_t>(x_pitch),
          .x = layer.x,
          .x_stride = layer.x_stride,
          .out = layer.out,
          .out_stride = layer.out_stride,
          .activations = reinterpret_cast<uint16_t*>(layer.workspace + space.activations),
          .exchange = reinterpret_cast<float*>(layer.workspace + space.size()),
          .blanking = {.start = layer.workspace + space.activations,
                       .chunks = static_cast<int32_t>((end - space.activations) / 16),
                       .passed = reinterpret_cast<uint32_t*>(flags + blocks),
                       .flags = flags,
                       .token = new_token()},
          .by_top_k = by(layer.choices.top_k),
          .by_blocks = by(blocks),
          .by_slabs = by(layer.gate_up.slabs),
          .by_steps = by(layer.gate_up.steps),
          .split = {.warps = down.warps,
                    .parts = down.parts,
                    .fraction = static_cast<uint32_t>(ceil_div(int64_t{1} << 31, down.parts)),
                    .by_warps = by(down.warps),
                    .by_parts = by(down.parts),
                    .by_steps = by(layer.down.steps)}};
}

}  // namespace

FewTokensVariant::FewTokensVariant(const Kernel& kernel)
    : kernel_(kernel),
      threads_(static_cast<int>(kernel.constant("threads"))),
      workers_(static_cast<int>(kernel.constant("workers"))),
      shared_memory_(kernel.constant("shared_memory")),
      row_padding_(kernel.constant("row_padding")) {}

bool FewTokensVariant::try_launch(const Queue& queue, const LayerProblem& layer) const {
  constexpr int64_t kMostSharedMemory = 227 << 10;
  if (!suits(queue, layer)) return false;
  const int64_t x_pitch = int64_t{2} * layer.gate_up.steps * layer.traits().step + row_padding_;
  const int64_t shared_memory = shared_memory_ + layer.choices.tokens * x_pitch;
  if (shared_memory > kMostSharedMemory) return false;

  int64_t blocks = queue.resident_blocks(kernel_, threads_);
  // A tiny layer's workspace has no room for a flag of each SM.
  while (blocks > 0 && Workspace(layer, blocks).size() > layer.workspace_size) blocks /= 2;
  if (blocks * workers_ < layer.down.slabs) return false;

  if (layer.fp8_x) move_fp8(queue, layer.traits().wide, *layer.fp8_x);
  queue.launch(kernel_,
               {.blocks = blocks, .threads = threads_, .shared_memory = size_t(shared_memory)},
               arguments_of(layer, blocks, workers_, x_pitch));
  return true;
}

}  // namespace cubinet::ops::hopper
