#include <functional>

#include "operators.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

template <typename Args>
using Mistakes = std::vector<std::pair<std::function<void(Args&)>, std::string>>;

// `good` runs; with each mistake it is refused in these words, before anything is launched.
template <typename Args>
void check_refusals(cubinet_status (*function)(cubinet_ops*, const cubinet_queue*, const Args*),
                    const Args& good, const Mistakes<Args>& mistakes) {
  Operators ops;
  CHECK_FALSE(ops.run(function, good).empty());
  for (const auto& [spoil, words] : mistakes) {
    Args args = good;
    args.size = sizeof args;
    spoil(args);
    CAPTURE(words);
    CHECK(function(ops.handle, &ops.queue, &args) == CUBINET_INVALID_ARGUMENT);
    CHECK_THAT(cubinet_last_error(), has(words));
    CHECK(stand_in::control().take_launches().empty());
  }
}

}  // namespace

TEST_CASE("a dense GEMM names the rule that an argument breaks") {
  check_refusals(
      cubinet_gemm, gemm_of(CUBINET_BF16, 5, 576, 192),
      {
          {[](auto& g) { g.size = 0; }, "set args->size"},
          {[](auto& g) { g.type = CUBINET_FP32; }, "type must be one of bf16, fp16, fp8"},
          {[](auto& g) { g.m = -1; }, "m is -1; it must be from 0"},
          {[](auto& g) { g.m = int64_t{1} << 32; }, "m is 4294967296"},
          {[](auto& g) { g.m = g.n = 1 << 30; }, "too many tiles"},
          {[](auto& g) { g.n = 100; }, "n is 100; it must be a multiple of 8"},
          {[](auto& g) { g.k = 100; }, "k is 100; it must be a multiple of 8"},
          {[](auto& g) { g.k = 0; }, "k is 0"},
          {[](auto& g) { g.a = nullptr; }, "a must not be NULL"},
          {[](auto& g) { g.b = somewhere(2); }, "b must start at a multiple of 16 bytes"},
          {[](auto& g) { g.a_stride = 184; }, "a_stride is 184; it must be at least 192"},
          {[](auto& g) { g.b_stride = -192; }, "b_stride is -192"},
          {[](auto& g) { g.d_stride = 580; }, "d_stride is 580; it must be a multiple of 16 bytes"},
          {[](auto& g) { g.bias = somewhere(2); }, "bias must start"},
          {[](auto& g) { g.a_scale = somewhere<float>(); }, "scales are only for FP8"},
          {[](auto& g) { g.b_scaling = CUBINET_PER_ROW; }, "scales are only for FP8"},
          {[](auto& g) { g.d_type = CUBINET_FP16; }, "d_type must be one of bf16, fp32"},
          {[](auto& g) { g.accumulate = 1; }, "`accumulate` needs an FP32 D"},
          {[](auto& g) { g.group_alignment = 128; }, "only for the offsets layout"},
          {[](auto& g) { g.groups = 4; }, "Set `layout`"},
          {[](auto& g) { g.epilogue = CUBINET_SWIGLU; }, "SwiGLU needs a grouped layout"},
          {[](auto& g) { g.plan = 1000; }, "plan is 1000"},
      });
}

TEST_CASE("a result may lie beside an input, but not on it") {
  Operators ops;
  std::mt19937 random(GENERATE(1, 2));
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    cubinet_gemm_args args = gemm_of(CUBINET_BF16, 1 + random() % 4, 8, 16);
    args.a = somewhere(512);
    args.b = somewhere(kFar);
    args.d = somewhere(384 + 16 * (random() % 32));
    args.a_stride = 16 + 8 * (random() % 4);
    args.d_stride = 8 + 8 * (random() % 5);
    bool shares_a_byte = false;
    for (int64_t i = 0; i < args.m * args.m; ++i) {
      const auto* a = static_cast<const uint16_t*>(args.a) + i / args.m * args.a_stride;
      const auto* d = static_cast<const uint16_t*>(args.d) + i % args.m * args.d_stride;
      shares_a_byte |= a < d + args.n && d < a + args.k;
    }
    CAPTURE(trial);
    const cubinet_status status = cubinet_gemm(ops.handle, &ops.queue, &args);
    REQUIRE(status == (shares_a_byte ? CUBINET_INVALID_ARGUMENT : CUBINET_OK));
    refused += shares_a_byte ? 1 : 0;
  }
  CHECK(refused > 100);
  stand_in::control().take_launches();

  check_refusals(
      cubinet_gemm, gemm_of(CUBINET_BF16, 64, 64, 64, CUBINET_OFFSETS, 8),
      {{[](auto& g) { g.a = g.d; }, "overlaps a"},
       {[](auto& g) { g.b = somewhere(kFar - uintptr_t{7} * 64 * 64 * 2); }, "overlaps b"},
       {[](auto& g) { g.bias = g.d; }, "overlaps bias"}});
}

TEST_CASE("a grouped FP8 GEMM does too") {
  check_refusals(cubinet_gemm, gemm_of(CUBINET_FP8, 64, 2880, 2880, CUBINET_MASKED, 8),
                 {
                     {[](auto& g) { g.k = 2888; }, "k is 2888; it must be a multiple of 16"},
                     {[](auto& g) { g.groups = 0; }, "groups is 0"},
                     {[](auto& g) { g.m = 1 << 29; }, "groups * m"},
                     {[](auto& g) { g.index = nullptr; }, "index must not be NULL"},
                     {[](auto& g) { g.b_scale = nullptr; }, "b_scale must not be NULL"},
                     {[](auto& g) { g.b_group_stride = 2888; }, "b_group_stride"},
                     {[](auto& g) { g.epilogue = CUBINET_DGLU; }, "saved must not be NULL"},
                     {[](auto& g) { g.epilogue = CUBINET_SWIGLU; }, "For FP8, quantize applies it"},
                 });
}

TEST_CASE("so does one with other scales, aligned groups and an FP32 result") {
  cubinet_gemm_args good = gemm_of(CUBINET_FP8, 512, 256, 512, CUBINET_OFFSETS, 4);
  good.a_scale = somewhere<float>(1);
  good.a_scale_type = CUBINET_UE8M0;
  good.b_scaling = CUBINET_PER_ROW;
  good.d_type = CUBINET_FP32;
  good.accumulate = 1;
  good.group_alignment = 64;
  check_refusals(
      cubinet_gemm, good,
      {
          {[](auto& g) { g.a_scale_type = CUBINET_FP32; }, "a_scale must start at a multiple of 4"},
          {[](auto& g) { g.a_scale_type = CUBINET_INT32; }, "must be one of fp32, ue8m0"},
          {[](auto& g) { g.a_scaling = cubinet_scaling(3); }, "a_scaling is 3"},
          {[](auto& g) { g.b_scale_type = CUBINET_UE8M0; }, "per row must be FP32 and contiguous"},
          {[](auto& g) { g.b_scale_row_stride = 2; }, "per row must be FP32 and contiguous"},
          {[](auto& g) { g.b_scale_group_stride = -1; }, "b_scale_group_stride is -1"},
          {[](auto& g) { g.epilogue = CUBINET_DGLU; }, "an epilogue cannot write FP32"},
          {[](auto& g) { g.group_alignment = 48; }, "is 48; it must be a power of 2"},
      });
}

TEST_CASE("an empty GEMM needs no pointers and launches nothing") {
  Operators ops;
  CHECK(ops.run(cubinet_gemm, {.m = 0, .n = 64, .k = 64}).empty());
  CHECK(ops.run(cubinet_gemm, {.layout = CUBINET_OFFSETS, .m = 0, .n = 64, .k = 64, .groups = 3})
            .empty());
}

TEST_CASE("quantisation checks its arguments") {
  check_refusals(cubinet_quantize_fp8,
                 {.rows = 3,
                  .columns = 192,
                  .x = somewhere(),
                  .x_stride = 192,
                  .out = somewhere(),
                  .scale = somewhere<float>()},
                 {
                     {[](auto& q) { q.columns = 24; }, "columns is 24"},
                     {[](auto& q) { q.swiglu = 1; }, "x_stride is 192; it must be at least 384"},
                     {[](auto& q) { q.scale = nullptr; }, "scale must not be NULL"},
                 });
}

TEST_CASE("routing checks its arguments") {
  check_refusals(cubinet_moe_route,
                 {.tokens = 3,
                  .experts = 16,
                  .top_k = 4,
                  .logits = somewhere(),
                  .groups = 8,
                  .top_groups = 2,
                  .ids = somewhere<int32_t>(),
                  .weights = somewhere<float>()},
                 {
                     {[](auto& r) { r.top_k = 5; }, "top_k is 5; it must be from 1 to 4"},
                     {[](auto& r) { r.experts = 20; }, "experts is 20; it must be a multiple of 8"},
                     {[](auto& r) { r.experts = 8192; }, "from 1 to 4096"},
                     {[](auto& r) { r.top_groups = 0; }, "top_groups is 0"},
                     {[](auto& r) { r.type = CUBINET_FP8; }, "fp32, bf16, fp16"},
                 });
}

TEST_CASE("the layer checks everything before its first launch") {
  const cubinet_route_args route{.size = sizeof route,
                                 .tokens = 4,
                                 .experts = 8,
                                 .top_k = 2,
                                 .logits = somewhere(),
                                 .ids = somewhere<int32_t>(),
                                 .weights = somewhere<float>()};
  check_refusals(
      cubinet_moe,
      {.tokens = 4,
       .hidden = 64,
       .intermediate = 32,
       .experts = 8,
       .top_k = 2,
       .x = somewhere(),
       .ids = somewhere(),
       .weights = somewhere(),
       .gate_up = somewhere(),
       .down = somewhere(),
       .out = somewhere(),
       .workspace = somewhere(),
       .workspace_size = 1 << 20},
      {
          {[](auto& l) { l.workspace_size = 100; }, "the workspace has 100 bytes, but needs"},
          {[](auto& l) { l.intermediate = 36; }, "intermediate is 36"},
          {[](auto& l) { l.top_k = 33; }, "top_k is 33"},
          {[](auto& l) { l.ids_type = CUBINET_BF16; }, "ids_type must be one of int32, int64"},
          {[](auto& l) { l.weights_type = CUBINET_INT32; }, "weights_type"},
          {[](auto& l) { l.weights = nullptr; }, "weights must not be NULL"},
          {[](auto& l) { l.down = nullptr; }, "down must not be NULL"},
          {[](auto& l) { l.out_stride = 8; }, "out_stride is 8"},
          {[](auto& l) { l.type = CUBINET_FP8; }, "gate_up_scale must not be NULL"},
          {[](auto& l) { l.down_scale = somewhere<float>(); }, "scales are only for FP8"},
          {[&](auto& l) { l.route = &route; }, "give either `route`, or `ids` and `weights`"},
      });
}

TEST_CASE("a layer of 4-bit experts names the rule that an argument breaks") {
  check_refusals(
      cubinet_moe, layer_of(CUBINET_INT4, 40),
      {
          {[](auto& l) { l.rows_type = CUBINET_FP32; }, "rows_type must be one of bf16, fp16, fp8"},
          {[](auto& l) { l.rows_type = CUBINET_FP8, l.group_size = 32; }, "with FP8 rows it must"},
          {[](auto& l) { l.rows_type = CUBINET_FP8, l.zero_points = 1; }, "has no zero points"},
          {[](auto& l) { l.block_size = 64; }, "block_size is 64"},
          {[](auto& l) { l.activation = CUBINET_SITU; }, "SiTU needs gates and a situ_beta"},
          {[](auto& l) { l.activation = CUBINET_SITU, l.situ_beta = -4; }, "must be positive"},
          {[](auto& l) { l.situ_linear_beta = 25; }, "situ_linear_beta is only for SiTU"},
          {[](auto& l) { l.x_type = CUBINET_FP16; }, "x_type must be one of bf16, fp8"},
          {[](auto& l) { l.x_scale = somewhere(); }, "x_scale is only for FP8 tokens"},
          {[](auto& l) { l.x_type = CUBINET_FP8; }, "Ask cubinet_moe_workspace"},
          {[](auto& l) { l.group_size = 96; }, "group_size is 96; it must be 32, 64"},
          {[](auto& l) { l.hidden = 7184; }, "hidden is 7184; it must be a multiple of 32"},
          {[](auto& l) { l.intermediate = 48; }, "intermediate is 48; it must be a multiple of 32"},
          {[](auto& l) { l.experts = 4097; }, "experts is 4097; it must be from 1 to 4096"},
          {[](auto& l) { l.scaling = CUBINET_PER_ROW; }, "only for FP8"},
          {[](auto& l) { l.down_scale = somewhere<float>(); }, "only for FP8"},
          {[](auto& l) { l.limit = -7; }, "limit must be positive"},
          {[](auto& l) { l.activation = CUBINET_GPT_OSS, l.gating = CUBINET_UNGATED; },
           "activation needs gates"},
          {[](auto& l) { l.down_bias = somewhere(1); }, "down_bias must start"},
          {[](auto& l) { l.expert_map = somewhere<int32_t>(); }, "mapped_experts is 0"},
          {[](auto& l) { --l.workspace_size; }, "Ask cubinet_moe_workspace"},
      });
}

TEST_CASE("a program can ask whether the expert kernels take a layer") {
  const auto refusal = [](cubinet_type type, const std::function<void(cubinet_moe_args&)>& change) {
    cubinet_moe_args layer = layer_of(type, 0);
    change(layer);
    return std::string(cubinet_moe_supported(&layer) == CUBINET_OK ? "" : cubinet_last_error());
  };
  CHECK(refusal(CUBINET_BF16, [](auto& l) { l.intermediate = 464; }).empty());
  CHECK_THAT(
      refusal(CUBINET_BF16, [](auto& l) { l.intermediate = 464, l.gating = CUBINET_UNGATED; }),
      has("intermediate is 464; it must be a multiple of 32"));
  // The steps could run this one, but not with a bias or a map.
  CHECK_THAT(refusal(CUBINET_BF16, [](auto& l) { l.hidden = 528; }), has("hidden is 528"));
  CHECK_THAT(refusal(CUBINET_INT4, [](auto& l) { l.intermediate = 192; }),
             has("intermediate is 192; it must be a multiple of 128"));
  CHECK(refusal(CUBINET_INT4, [](auto& l) { l.intermediate = 96, l.group_size = -1; }).empty());
  CHECK_THAT(refusal(CUBINET_INT4, [](auto& l) { l.intermediate = 64, l.group_size = -1; }),
             has("intermediate is 64"));
}

TEST_CASE("packing names the rule that an argument breaks") {
  check_refusals(cubinet_moe_pack, packing_of(CUBINET_MXFP4),
                 {
                     {[](auto& p) { p.type = CUBINET_FP8; }, "type must be one of mxfp4"},
                     {[](auto& p) { p.n = 48; }, "n is 48; it must be a multiple of 32"},
                     {[](auto& p) { p.k = 48; }, "k is 48; it must be a multiple of 32"},
                     {[](auto& p) { p.group_size = 16; }, "groups of 32"},
                     {[](auto& p) { p.checkpoint = CUBINET_AWQ; }, "MXFP4 is row-major"},
                     {[](auto& p) { p.scales = nullptr; }, "scales must not be NULL"},
                     {[](auto& p) { --p.packed_size; }, "Ask cubinet_moe_packed_size"},
                 });
  cubinet_pack_args nvfp4 = packing_of(CUBINET_MXFP8);
  nvfp4.type = CUBINET_NVFP4;
  nvfp4.checkpoint = CUBINET_NVFP4_MODELOPT;
  nvfp4.group_size = 16;
  nvfp4.global_scales = somewhere<float>();
  check_refusals(cubinet_moe_pack, nvfp4,
                 {
                     {[](auto& p) { p.checkpoint = CUBINET_ROW_MAJOR; }, "stores the reciprocals"},
                     {[](auto& p) { p.type = CUBINET_MXFP4; }, "NVFP4, and no other type"},
                     {[](auto& p) { p.group_size = 32; }, "groups of 16"},
                     {[](auto& p) { p.global_scales = nullptr; }, "global_scales must not be NULL"},
                 });
  check_refusals(cubinet_moe_pack, packing_of(CUBINET_INT4),
                 {
                     {[](auto& p) { p.group_size = 0; }, "group_size is 0"},
                     {[](auto& p) { p.group_size = 128; }, "it must be a multiple of 128"},
                 });
}

TEST_CASE("MXFP4 is not packed for FP8 rows if that would round a value") {
  constexpr int kGroups = 2;
  constexpr int kGroupBytes = 16;
  constexpr uint8_t kSixes = 0x77;
  constexpr uint8_t kSixAndHalf = 0x17;
  constexpr uint8_t kMinusZeros = 0x88;
  cubinet_pack_args args = packing_of(CUBINET_MXFP4);
  args.rows_type = CUBINET_FP8;
  args.experts = 2;
  args.n = 64;
  args.k = 32 * kGroups;
  std::vector<uint8_t> scales(args.experts * args.n * kGroups, 127);
  std::vector<uint8_t> values(scales.size() * kGroupBytes, kSixAndHalf);
  args.scales = scales.data();
  args.values = values.data();

  // The last group's exponent and values, and whether they survive.
  const auto [exponent, pairs, exact] =
      GENERATE_COPY(table<int, uint8_t, bool>({{116, kSixAndHalf, true},
                                               {115, kSixAndHalf, false},
                                               {114, kSixes, true},
                                               {113, kSixes, false},
                                               {0, kMinusZeros, true},
                                               {200, kMinusZeros, true},
                                               {139, kSixes, false}}));
  scales.back() = exponent;
  std::fill(values.end() - kGroupBytes, values.end(), pairs);
  Operators ops;
  CAPTURE(exponent);
  CHECK((cubinet_moe_pack(ops.handle, &ops.queue, &args) == CUBINET_OK) == exact);
  CHECK(stand_in::control().take_launches().empty() != exact);
  if (!exact) CHECK_THAT(cubinet_last_error(), has("row 63 of expert 1") && has("BF16 rows"));
}
