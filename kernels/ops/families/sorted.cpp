#include "ops/families/sorted.hpp"

#include <bit>

#include "ops/steps/steps.hpp"

namespace cubinet::ops {

using kernels::ExpertGemm;
using kernels::ExpertRows;
using kernels::kTileSlabs;

SortedVariant::SortedVariant(const Kernel& kernel)
    : kernel(kernel),
      tokens(static_cast<int>(kernel.constant("tokens"))),
      threads(static_cast<int>(kernel.constant("threads"))),
      blocks_per_sm(static_cast<int>(kernel.constant("blocks"))) {}

SortedWorkspace::SortedWorkspace(const LayerProblem& layer, bool fp8_rows) : fp8_rows(fp8_rows) {
  const kernels::Choices& choices = layer.choices;
  experts = take(choices.experts + 1, sizeof(ExpertRows));
  positions = take(layer.rows(), sizeof(int32_t));
  results = take(layer.rows(), 2 * size_t(layer.hidden()));
  activations = take(layer.rows(), (fp8_rows ? 1 : 2) * size_t(layer.intermediate()));
  if (!fp8_rows) return;
  scales_per_step = ceil_div(layer.rows() + int64_t{kernels::kScaleGap} * choices.experts, 8) * 8;
  activation_scales = take(scales_per_step * layer.down.steps, sizeof(uint16_t));
  x = take(choices.tokens, layer.hidden());
  x_scales = take(choices.tokens, sizeof(uint16_t));
}

kernels::SortedChoices SortedLayer::sorted() const {
  auto* experts = at<ExpertRows>(space_.experts);
  // An expert with one tile waits for memory, and one with several for the tensor cores, so mixing
  // their jobs keeps both busy. A lone block of 4-bit weights seldom waits for memory, so there the
  // experts with more rows than most go first, and the last jobs are short.
  constexpr int64_t kLeastLightRows = 32;
  constexpr int64_t kMostLightRows = 80;
  const bool heavy_first = layer_.traits().bits == 4 && variant_.blocks_per_sm == 1;
  const auto usual_rows = static_cast<int32_t>(
      std::clamp(layer_.rows() / layer_.choices.id_limit, kLeastLightRows, kMostLightRows));
  return {.experts = experts,
          .claimed = &experts[layer_.choices.experts].first,
          .tokens = at<char>(space_.results),
          .tokens_pitch = 2 * int64_t{layer_.hidden()},
          .expert_count = layer_.choices.experts,
          .tile_tokens = variant_.tokens,
          .light_rows = heavy_first ? usual_rows : variant_.tokens,
          .heavy_first = heavy_first ? 1 : 0};
}

ExpertGemm SortedLayer::gate_up() const {
  ExpertGemm gemm{.matrix = layer_.gate_up,
                  .in = reinterpret_cast<const char*>(layer_.x),
                  .in_pitch = 2 * layer_.x_stride,
                  .out = at<char>(space_.activations),
                  .out_pitch = activations_pitch()};
  if (!space_.fp8_rows) return gemm;
  gemm.in = takes_x_as_given() ? layer_.fp8_x->x.values : at<char>(space_.x);
  gemm.in_pitch = takes_x_as_given() ? layer_.fp8_x->x.stride : layer_.hidden();
  return gemm;
}

ExpertGemm SortedLayer::down() const {
  return {.matrix = layer_.down,
          .in = at<char>(space_.activations),
          .in_pitch = activations_pitch(),
          .out = at<char>(space_.results),
          .out_pitch = 2 * int64_t{layer_.hidden()}};
}

Grid SortedLayer::grid() const {
  const int64_t down =
      std::min<int64_t>(layer_.rows(), layer_.choices.experts + layer_.rows() / variant_.tokens);
  const int64_t tiles =
      down * (ceil_div(layer_.gate_up.slabs, kTileSlabs) + ceil_div(layer_.down.slabs, kTileSlabs));
  if (tiles > kMaxExtent) kLayerValidator.refuse("the layer has too many tiles. Split its tokens.");
  const int per_sm = queue_.capped() ? 1 : variant_.blocks_per_sm;
  return {std::min(tiles, int64_t{queue_.sms()} * per_sm), variant_.threads};
}

void SortedLayer::prepare() const {
  constexpr int64_t kChoicesPerBlock = 1024;
  constexpr int64_t kMostSortBlocks = 32;
  const int64_t sms = queue_.sms();
  const int64_t sorting =
      std::min({ceil_div(layer_.rows(), kChoicesPerBlock), kMostSortBlocks, sms});
  kernels::Prepare prepare{.choices = layer_.choices,
                           .sorted = sorted(),
                           .positions = at<int32_t>(space_.positions),
                           .sort_blocks = static_cast<int32_t>(sorting),
                           .columns = layer_.hidden(),
                           .x = layer_.x,
                           .x_stride = layer_.x_stride,
                           .quantized = at<char>(space_.x),
                           .scales = at<uint16_t>(space_.x_scales)};
  if (takes_x_as_given()) {
    prepare.given = layer_.fp8_x->x;
  } else if (layer_.fp8_x) {
    move_fp8(queue_, layer_.traits().wide, *layer_.fp8_x);
  }
  Grid grid{.blocks = sorting,
            .threads = layer_.rows() > kChoicesPerBlock ? 1024 : 256,
            .shared_memory = 2 * sizeof(int32_t) * layer_.choices.experts};
  const Kernel kernel = queue_.device().kernel("moe_prepare");
  if (!space_.fp8_rows) return queue_.launch(kernel, grid, prepare);

  constexpr int kThreadColumns = 32;  // four loads, which are in flight together
  const auto team = std::bit_ceil(static_cast<uint32_t>(ceil_div(layer_.hidden(), kThreadColumns)));
  prepare.token_threads = std::clamp(static_cast<int>(team), 32, grid.threads);
  if (takes_x_as_given()) prepare.token_threads = 1;
  const int64_t quantizing = ceil_div(layer_.choices.tokens, grid.threads / prepare.token_threads);
  if (queue_.capped()) {  // there may be no SMs for both at once
    queue_.launch(kernel, grid, prepare);
    prepare.sort_blocks = 0;
    grid.blocks = std::min(quantizing, sms);
  } else {
    grid.blocks += quantizing;
  }
  queue_.launch(kernel, grid, prepare);
}

void SortedLayer::combine_results() const {
  // After FP8 experts, an early start slows a long pass by a tenth, and saves only a microsecond.
  constexpr int64_t kLongBytes = 64 << 20;
  const bool is_long = 2 * layer_.rows() * layer_.hidden() >= kLongBytes;
  const Queue queue = is_long ? queue_.without_overlap() : queue_;
  combine(queue, layer_.traits().wide,
          {.rows = at<uint16_t>(space_.results),
           .rows_stride = layer_.hidden(),
           .row_count = static_cast<int32_t>(layer_.rows()),
           .positions = at<int32_t>(space_.positions),
           .weights = layer_.weights,
           .weights_type = layer_.weights_type,
           .tokens = layer_.choices.tokens,
           .top_k = layer_.choices.top_k,
           .columns = layer_.hidden(),
           .out = layer_.out,
           .out_stride = layer_.out_stride,
           .awaits_only_rows = 1});
}

}  // namespace cubinet::ops
