#include "ops/moe/few_tokens.hpp"

#include "ops/moe/knob.hpp"

namespace cubinet::ops {
namespace {

using kernels::kFewWarps;

// The warps that the kernels' registers let an SM hold.
constexpr int kResidentWarps = 20;

// Half of what the smaller L2 keeps beside the weights that stream through it.
constexpr int64_t kPrefetchBytes = 12 << 20;

// How many of this GPU's experts the tokens reach, if they choose at random.
int64_t expected_experts(const LayerProblem& layer) {
  const kernels::Choices& choices = layer.choices;
  const int64_t local = ceil_div(layer.rows() * choices.experts, choices.id_limit);
  return std::min<int64_t>(local, choices.experts);
}

// The most warps, up to `most`, that get equal shares of `steps`.
int even_share(int64_t steps, int64_t most) {
  return static_cast<int>(ceil_div(steps, ceil_div(steps, std::clamp<int64_t>(most, 1, kFewWarps))));
}

}  // namespace

bool has_few_tokens(const LayerProblem& layer) {
  return layer.choices.tokens <= knob("FEW", kernels::kFewTokens) && layer.choices.top_k <= kernels::kFewTopK;
}

void run_few_tokens(const Queue& queue, const FewTokensVariant& variant, const LayerProblem& layer) {
  auto* activations = reinterpret_cast<uint16_t*>(layer.workspace);
  const int64_t resident = int64_t{queue.sms()} * kResidentWarps;
  const int64_t experts = expected_experts(layer);

  kernels::FewTokens few{.matrix = layer.gate_up,
                         .choices = layer.choices,
                         .activation = layer.activation,
                         .in = layer.x,
                         .in_stride = layer.x_stride,
                         .out = activations,
                         .out_stride = layer.intermediate(),
                         .weights = layer.weights,
                         .weights_type = layer.weights_type};
  const int first_warps = even_share(
      layer.gate_up.steps, knob("W1", std::max<int64_t>(resident / (experts * layer.gate_up.slabs), 4)));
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
  few.prefetched_experts = static_cast<int32_t>((knob("PF", kPrefetchBytes >> 20) << 20) / layer.down.expert_bytes);
  // A block needs a thread for each choice. All blocks should be resident at once.
  const int64_t slabs = layer.down.slabs;
  const int warps = knob("W2", slabs <= queue.sms() ? 16 : 8);
  const int split = static_cast<int>(std::clamp<int64_t>(knob("RW", 16) / warps * queue.sms() / slabs, 1, variant.largest_cluster));
  queue.launch(variant.down,
               {.blocks = split,
                .threads = 32 * warps,
                .cluster = split,
                .shared_memory = size_t(warps + split) * kernels::kFewSumsBytes,
                .rows = static_cast<uint32_t>(layer.down.slabs)},
               few);
}

}  // namespace cubinet::ops
