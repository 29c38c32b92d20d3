#include "ops/moe/sorted.hpp"

#include <array>
#include <bit>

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
    scales_per_step = ceil_div(layer.rows() + int64_t{kScaleGap} * choices.experts, 8) * 8;
    activation_scales = take(scales_per_step * layer.down.steps, sizeof(uint16_t));
    x = take(choices.tokens, layer.hidden());
    x_scales = take(choices.tokens, sizeof(uint16_t));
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
                    .out_pitch = activations_pitch()};
    if (!space_.fp8_rows) return gemm;
    gemm.in = at<char>(space_.x);
    gemm.in_pitch = layer_.hidden();
    return gemm;
  }

  ExpertGemm down() const {
    return {.matrix = layer_.down,
            .in = at<char>(space_.activations),
            .in_pitch = activations_pitch(),
            .out = at<char>(space_.results),
            .out_pitch = 2 * int64_t{layer_.hidden()}};
  }

  HopperExperts for_hopper() const {
    return {.gemms = {gate_up(), down()},
            .x_scales = at<uint16_t>(space_.x_scales),
            .activation_scales = at<uint16_t>(space_.activation_scales),
            .scales_per_step = space_.scales_per_step,
            .sorted = sorted(),
            .activation = layer_.activation};
  }

  // For as many tiles as the choices could make.
  Grid grid() const {
    const int64_t down =
        std::min<int64_t>(layer_.rows(), layer_.choices.experts + layer_.rows() / variant_.tokens);
    const int64_t tiles = down * (ceil_div(layer_.gate_up.slabs, kTileSlabs) +
                                  ceil_div(layer_.down.slabs, kTileSlabs));
    if (tiles > kMaxExtent)
      kLayerValidator.refuse("the layer has too many tiles. Split its tokens.");
    const int per_sm = queue_.capped() ? 1 : variant_.blocks_per_sm;
    return {std::min(tiles, int64_t{queue_.sms()} * per_sm), variant_.threads};
  }

  void prepare() const {
    constexpr int64_t kChoicesPerBlock = 1024;
    constexpr int64_t kMostSortBlocks = 32;
    const int64_t sms = queue_.sms();
    const int64_t sorting =
        std::min({ceil_div(layer_.rows(), kChoicesPerBlock), kMostSortBlocks, sms});
    Prepare prepare{.choices = layer_.choices,
                    .sorted = sorted(),
                    .positions = at<int32_t>(space_.positions),
                    .sort_blocks = static_cast<int32_t>(sorting),
                    .columns = layer_.hidden(),
                    .x = layer_.x,
                    .x_stride = layer_.x_stride,
                    .quantized = at<char>(space_.x),
                    .scales = at<uint16_t>(space_.x_scales)};
    Grid grid{.blocks = sorting,
              .threads = layer_.rows() > kChoicesPerBlock ? 1024 : 256,
              .shared_memory = 2 * sizeof(int32_t) * layer_.choices.experts};
    const Kernel kernel = queue_.device().kernel("moe_prepare");
    if (!space_.fp8_rows) return queue_.launch(kernel, grid, prepare);

    constexpr int kThreadColumns = 32;  // four loads, which are in flight together
    const auto team =
        std::bit_ceil(static_cast<uint32_t>(ceil_div(layer_.hidden(), kThreadColumns)));
    prepare.token_threads = std::clamp(static_cast<int>(team), 32, grid.threads);
    const int64_t quantizing =
        ceil_div(layer_.choices.tokens, grid.threads / prepare.token_threads);
    if (queue_.capped()) {  // there may be no SMs for both at once
      queue_.launch(kernel, grid, prepare);
      prepare.sort_blocks = 0;
      grid.blocks = std::min(quantizing, sms);
    } else {
      grid.blocks += quantizing;
    }
    queue_.launch(kernel, grid, prepare);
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
  int64_t activations_pitch() const {
    return (space_.fp8_rows ? 1 : 2) * int64_t{layer_.intermediate()};
  }

  const Queue& queue_;
  const SortedVariant& variant_;
  const LayerProblem& layer_;
  Workspace space_;
};

constexpr std::array<uint32_t, 5> kEveryElement{1, 1, 1, 1, 1};

// One tile of every slab, as TMA lays it out for wgmma: each quad's upper row, then the lower ones.
TensorMap tile_map(const ExpertMatrix& matrix, int experts, int tile) {
  const auto pitch = static_cast<uint64_t>(matrix.expert_bytes / matrix.n);
  const std::array<uint64_t, 5> extents{pitch, 8, 2, static_cast<uint64_t>(matrix.slabs),
                                        static_cast<uint64_t>(experts)};
  const std::array<uint64_t, 4> pitches{matrix.order.quad * pitch, matrix.order.half * pitch,
                                        matrix.order.slab * pitch, matrix.n * pitch};
  constexpr std::array<uint32_t, 5> kBox{kStepBytes, 8, 2, kTileSlabs, 1};
  TensorMap map;
  driver().encode_tensor_map(&map, MapElement::uint8, 5,
                             matrix.values + pitch * tile * matrix.order.tile, extents.data(),
                             pitches.data(), kBox.data(), kEveryElement.data(), MapInterleave::none,
                             MapSwizzle::bytes_128, MapL2Promotion::bytes_128, MapFill::zeros);
  return map;
}

// One step of every slab. A box's row has at most 256 elements, so a block counts as two rows.
TensorMap blocks_map(const ExpertMatrix& matrix, int experts) {
  const auto half = static_cast<uint32_t>(matrix.packing.block_bytes / 2);
  const auto halves = 2 * static_cast<uint64_t>(matrix.steps);
  const std::array<uint64_t, 4> extents{half / 8, halves, static_cast<uint64_t>(matrix.slabs),
                                        static_cast<uint64_t>(experts)};
  const std::array<uint64_t, 3> pitches{half, static_cast<uint64_t>(matrix.packing.slab_bytes),
                                        static_cast<uint64_t>(matrix.expert_bytes)};
  const std::array<uint32_t, 4> box{half / 8, 2, kTileSlabs, 1};
  TensorMap map;
  driver().encode_tensor_map(&map, MapElement::uint64, 4, matrix.values, extents.data(),
                             pitches.data(), box.data(), kEveryElement.data(), MapInterleave::none,
                             MapSwizzle::none, MapL2Promotion::bytes_128, MapFill::zeros);
  return map;
}

TensorMap activations_map(const ExpertGemm& down, uint64_t rows) {
  const auto pitch = static_cast<uint64_t>(down.in_pitch);
  const std::array<uint64_t, 3> extents{pitch, rows, 1};
  const std::array<uint64_t, 2> pitches{pitch, pitch};
  constexpr std::array<uint32_t, 3> kBox{kStepBytes, kActivationBoxRows, 1};
  TensorMap map;
  driver().encode_tensor_map(&map, MapElement::uint8, 3, down.in, extents.data(), pitches.data(),
                             kBox.data(), kEveryElement.data(), MapInterleave::none,
                             MapSwizzle::bytes_128, MapL2Promotion::bytes_128, MapFill::zeros);
  return map;
}

}  // namespace

size_t hopper_workspace(const LayerProblem& layer) {
  return Workspace(layer, has_fp8_rows(layer)).size();
}

size_t portable_workspace(const LayerProblem& layer) { return Workspace(layer, false).size(); }

const SortedVariant& best_variant(const Queue& queue, const std::vector<SortedVariant>& variants,
                                  const LayerProblem& layer) {
  // Two small blocks on an SM hide more of the latency of widening 4-bit weights, but each is
  // slower. They need enough tiles to end together, and room for the rows of skewed routing.
  const SortedVariant& small = variants.front();
  const bool has_room = 3 * layer.rows() <= int64_t{small.tokens} * layer.choices.id_limit;
  const bool fills = layer.expected_experts() * ceil_div(layer.gate_up.slabs, kTileSlabs) >=
                     int64_t{small.blocks_per_sm} * queue.sms();
  return has_room && fills && !queue.capped() ? small : variants.back();
}

void run_on_hopper(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer) {
  const SortedLayer sorted(queue, variant, layer, has_fp8_rows(layer));
  const Grid grid = sorted.grid();
  HopperExperts experts = sorted.for_hopper();
  const Device::ContextGuard context(queue.device());
  experts.activations = activations_map(experts.gemms[1], layer.rows());
  for (int i = 0; i < 2; ++i) {
    const ExpertMatrix& matrix = experts.gemms[i].matrix;
    if (layer.traits().packed()) {
      experts.tiles[i][0] = blocks_map(matrix, layer.choices.experts);
    } else {
      for (int tile = 0; tile < 2; ++tile)
        experts.tiles[i][tile] = tile_map(matrix, layer.choices.experts, tile);
    }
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
