#include "ops/moe/sorted.hpp"

#include <array>

#include "ops/moe/knob.hpp"
#include "ops/moe/steps.hpp"

namespace cubinet::ops {
namespace {

using namespace kernels;

// Where each array starts in the workspace.
struct Workspace : WorkspaceLayout {
  Workspace(const LayerProblem& layer, bool fp8_rows) : fp8_rows(fp8_rows) {
    const Choices& choices = layer.choices;
    experts = take(choices.experts + 1, sizeof(ExpertRows));
    positions = take(layer.rows(), sizeof(int32_t));
    results = take(layer.rows(), 2 * size_t(layer.hidden()));
    activations = take(layer.rows(), (fp8_rows ? 1 : 2) * size_t(layer.intermediate()));
    if (!fp8_rows) return;
    scales_per_step = layer.rows() + int64_t{kScaleGap} * choices.experts;
    activation_scales = take(scales_per_step * layer.down.steps, sizeof(float));
    x = take(choices.tokens, layer.hidden());
    x_scales = take(int64_t{choices.tokens} * layer.gate_up.steps, sizeof(float));
  }

  bool fp8_rows;
  size_t experts;  // and the count of claimed jobs
  size_t positions;
  size_t results;
  size_t activations;
  size_t activation_scales = 0;
  int64_t scales_per_step = 0;
  size_t x = 0;
  size_t x_scales = 0;
};

bool has_fp8_rows(const LayerProblem& layer) { return layer.traits().rows == Element::fp8; }

// What both kinds of kernel share: the arguments, and the launches before and after theirs.
class SortedLayer {
 public:
  SortedLayer(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer,
              bool fp8_rows)
      : queue_(queue), variant_(variant), layer_(layer), space_(layer, fp8_rows) {}

  SortedChoices sorted() const {
    auto* experts = at<ExpertRows>(space_.experts);
    return {.experts = experts,
            .claimed = &experts[layer_.choices.experts].first,
            .tokens = at<char>(space_.results),
            .tokens_pitch = 2 * int64_t{layer_.hidden()},
            .expert_count = layer_.choices.experts,
            .tile_tokens = variant_.tokens};
  }

  ExpertGemm gate_up() const {
    ExpertGemm gemm{.matrix = layer_.gate_up,
                    .in = reinterpret_cast<const char*>(layer_.x),
                    .in_pitch = 2 * layer_.x_stride,
                    .out = at<char>(space_.activations),
                    .out_pitch = activations_pitch(),
                    .repeat = 1,
                    .band = band()};
    if (!space_.fp8_rows) return gemm;
    gemm.in = at<char>(space_.x);
    gemm.in_pitch = layer_.hidden();
    gemm.in_scales = at<float>(space_.x_scales);
    gemm.scale_row_stride = layer_.gate_up.steps;
    gemm.scale_step_stride = 1;
    return gemm;
  }

  ExpertGemm down() const {
    return {.matrix = layer_.down,
            .in = at<char>(space_.activations),
            .in_pitch = activations_pitch(),
            .out = at<char>(space_.results),
            .out_pitch = 2 * int64_t{layer_.hidden()},
            .in_scales = at<float>(space_.activation_scales),
            .scale_row_stride = 1,
            .scale_step_stride = space_.scales_per_step,
            .repeat = 1,
            .band = band()};
  }

  // For as many tiles as the choices could make.
  Grid grid() const {
    const int64_t down = std::min<int64_t>(
        layer_.rows(), layer_.choices.experts + layer_.rows() / variant_.tokens);
    const int64_t tiles = down * (ceil_div(layer_.gate_up.slabs, kTileSlabs) +
                                  ceil_div(layer_.down.slabs, kTileSlabs));
    if (tiles > kMaxExtent) kLayerValidator.refuse("the layer has too many tiles. Split its tokens.");
    const int per_sm = queue_.capped() ? 1 : variant_.blocks_per_sm;
    return {std::min(tiles, int64_t{queue_.sms()} * per_sm), variant_.threads};
  }

  void prepare() const {
    constexpr int64_t kChoicesPerBlock = 2048;
    constexpr int64_t kMostSortBlocks = 32;
    const int64_t most = std::min<int64_t>(kMostSortBlocks, queue_.sms());
    Prepare prepare{
        .choices = layer_.choices,
        .sorted = sorted(),
        .positions = at<int32_t>(space_.positions),
        .sort_blocks = static_cast<int32_t>(std::min(ceil_div(layer_.rows(), kChoicesPerBlock), most))};
    Grid grid{.blocks = prepare.sort_blocks,
              .threads = layer_.rows() > kChoicesPerBlock ? 1024 : 256,
              .shared_memory = 2 * sizeof(int32_t) * layer_.choices.experts};
    if (space_.fp8_rows) {
      prepare.quantize = {.move = {.x = layer_.x,
                                   .x_stride = layer_.x_stride,
                                   .rows = layer_.choices.tokens,
                                   .columns = layer_.hidden(),
                                   .out = at<char>(space_.x),
                                   .out_stride = layer_.hidden()},
                          .scale = at<float>(space_.x_scales),
                          .scale_row_stride = layer_.gate_up.steps,
                          .scale_block_stride = 1};
      const int64_t vectors = layer_.choices.tokens * ceil_div(layer_.hidden(), 32 * kVector) * 32;
      if (queue_.capped()) {
        launch_quantize(queue_, Element::bf16, prepare.quantize);
      } else {
        grid.blocks += std::min(ceil_div(vectors, grid.threads), int64_t{knob("QB", 16)} * queue_.sms());
      }
    }
    queue_.launch(queue_.device().kernel("moe_prepare"), grid, prepare);
  }

  void combine_results() const {
    combine(queue_, {.type = in_api(layer_.traits().wide),
                     .weights_type = in_api(layer_.weights_type),
                     .tokens = layer_.choices.tokens,
                     .hidden = layer_.hidden(),
                     .top_k = layer_.choices.top_k,
                     .rows = at<char>(space_.results),
                     .positions = at<int32_t>(space_.positions),
                     .weights = layer_.weights,
                     .out = layer_.out,
                     .out_stride = layer_.out_stride});
  }

 private:
  template <typename T>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(layer_.workspace + offset);
  }
  int64_t activations_pitch() const { return (space_.fp8_rows ? 1 : 2) * int64_t{layer_.intermediate()}; }
  // About 2048 rows make the tiles in flight a square.
  int32_t band() const { return static_cast<int32_t>(ceil_div(knob("BAND", 2048), variant_.tokens)); }

  const Queue& queue_;
  const SortedVariant& variant_;
  const LayerProblem& layer_;
  Workspace space_;
};

// One tile of every slab, as TMA lays it out for wgmma: each quad's upper row, then the lower ones.
TensorMap tile_map(const ExpertMatrix& matrix, int experts, int tile) {
  const auto pitch = static_cast<uint64_t>(matrix.expert_bytes / matrix.n);
  const std::array<uint64_t, 5> extents{pitch, 8, 2, static_cast<uint64_t>(matrix.slabs),
                                        static_cast<uint64_t>(experts)};
  const std::array<uint64_t, 4> pitches{matrix.order.quad * pitch, matrix.order.half * pitch,
                                        matrix.order.slab * pitch, matrix.n * pitch};
  constexpr std::array<uint32_t, 5> kBox{kStepBytes, 8, 2, kTileSlabs, 1};
  constexpr std::array<uint32_t, 5> kSteps{1, 1, 1, 1, 1};
  TensorMap map;
  driver().encode_tensor_map(&map, MapElement::uint8, 5,
                             matrix.values + pitch * tile * matrix.order.tile, extents.data(),
                             pitches.data(), kBox.data(), kSteps.data(), MapInterleave::none,
                             MapSwizzle::bytes_128, MapL2Promotion(knob("PROMO", 2)), MapFill::zeros);
  return map;
}

}  // namespace

size_t hopper_workspace(const LayerProblem& layer) {
  return Workspace(layer, has_fp8_rows(layer)).size();
}

size_t portable_workspace(const LayerProblem& layer) { return Workspace(layer, false).size(); }

const SortedVariant& best_variant(const std::vector<SortedVariant>& variants,
                                  const LayerProblem& layer) {
  if (knob("VARIANT", -1) >= 0) return variants[std::min<size_t>(knob("VARIANT", 0), variants.size() - 1)];
  // Routing is skewed, so a tile should have room for well over the mean.
  const int64_t wanted = ceil_div(5 * layer.rows(), 2 * int64_t{layer.choices.id_limit});
  const auto found = std::ranges::find_if(
      variants, [&](const SortedVariant& variant) { return variant.tokens >= wanted; });
  return found == variants.end() ? variants.back() : *found;
}

void run_on_hopper(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer) {
  const SortedLayer sorted(queue, variant, layer, has_fp8_rows(layer));
  const Grid grid = sorted.grid();
  HopperExperts experts{.gemms = {sorted.gate_up(), sorted.down()},
                        .sorted = sorted.sorted(),
                        .activation = layer.activation};
  const Device::ContextGuard context(queue.device());
  for (int i = 0; i < 2; ++i) {
    ExpertGemm& gemm = experts.gemms[i];
    // A claim takes about as long as a step, so short tiles are claimed several at a time.
    gemm.repeat = static_cast<int32_t>(ceil_div(knob("CLAIM", 4), gemm.matrix.steps));
    for (int tile = 0; tile < 2 && !layer.traits().packed(); ++tile)
      experts.tiles[i][tile] = tile_map(gemm.matrix, layer.choices.experts, tile);
  }
  sorted.prepare();
  queue.launch(variant.kernel, grid, experts);
  sorted.combine_results();
}

void run_portably(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer) {
  const SortedLayer sorted(queue, variant, layer, false);
  const Grid grid = sorted.grid();
  sorted.prepare();
  queue.launch(variant.kernel, grid,
               PortableExperts{sorted.gate_up(), sorted.sorted(), layer.activation, 0});
  queue.launch(variant.kernel, grid,
               PortableExperts{sorted.down(), sorted.sorted(), layer.activation, 1});
  sorted.combine_results();
}

}  // namespace cubinet::ops
