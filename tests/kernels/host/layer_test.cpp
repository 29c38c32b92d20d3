#include <cstring>

#include "abi/few_tokens.hpp"
#include "operators.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

void check_order(const std::vector<stand_in::Launch>& launches,
                 const std::vector<std::string>& names) {
  REQUIRE(launches.size() == names.size());
  for (size_t i = 0; i < names.size(); ++i) CHECK_THAT(launches[i].symbol, has(names[i]));
}

template <typename Arguments>
Arguments arguments_of(const stand_in::Launch& launch) {
  Arguments arguments;
  REQUIRE(launch.arguments.at(0).size() == sizeof arguments);
  std::memcpy(&arguments, launch.arguments[0].data(), sizeof arguments);
  return arguments;
}

}  // namespace

TEST_CASE("on Hopper, a layer of a few tokens is one kernel, and any other is three") {
  Operators ops;
  const auto type = GENERATE(CUBINET_BF16, CUBINET_FP16, CUBINET_FP8, CUBINET_MXFP4, CUBINET_INT4,
                             CUBINET_NVFP4, CUBINET_MXFP8);
  for (const int64_t tokens : {1, 8})
    check_order(ops.run(cubinet_moe, layer_of(type, tokens)), {"few_tokens"});
  for (const int64_t tokens : {9, 4096}) {
    check_order(ops.run(cubinet_moe, layer_of(type, tokens)),
                {"prepare", "hopper_experts", "combine"});
  }
}

TEST_CASE("the blocks for a few tokens are resident together, on the SMs that they may use") {
  const auto launch_on = [](int usable, int cap) {
    Operators ops("kernels", {{{.usable_multiprocessors = usable}}});
    ops.queue.max_sms = cap;
    return ops.run(cubinet_moe, layer_of(CUBINET_FP8, 1)).at(0);
  };
  CHECK(launch_on(0, 0).cooperative);
  CHECK(launch_on(0, 0).grid[0] == 132);
  CHECK(launch_on(0, 40).grid[0] == 40);
  CHECK(launch_on(16, 0).cooperative);
  CHECK(launch_on(16, 0).grid[0] == 16);
  CHECK_THAT(launch_on(0, 1).symbol, has("prepare"));  // one block has too few warps for down
}

TEST_CASE("a few tokens are sorted if they do not fit in shared memory") {
  Operators ops;
  cubinet_moe_args layer = layer_of(CUBINET_MXFP4, 8);
  layer.hidden = 16384;
  check(cubinet_moe_workspace(&layer, &layer.workspace_size));
  check_order(ops.run(cubinet_moe, layer), {"prepare", "hopper_experts", "combine"});
  layer.tokens = 4;
  check_order(ops.run(cubinet_moe, layer), {"few_tokens"});
}

TEST_CASE("the workers for a few tokens cover every slab, and blank what they exchange") {
  Operators ops;
  cubinet_moe_args layer = layer_of(GENERATE(CUBINET_FP8, CUBINET_MXFP4), GENERATE(1, 8));
  layer.hidden = GENERATE(32, 2048, 2880, 7168, 12288);
  layer.intermediate = GENERATE(32, 2048);
  layer.top_k = GENERATE(1, 16);
  check(cubinet_moe_workspace(&layer, &layer.workspace_size));
  const auto launches = ops.run(cubinet_moe, layer);
  check_order(launches, {"few_tokens"});
  const auto few = arguments_of<kernels::FewTokens>(launches[0]);
  const int64_t blocks = launches[0].grid[0];
  const int64_t workers = few.split.parts * layer.hidden / kernels::kSlabRows;
  CHECK(workers <= blocks * few.split.warps);
  CHECK(32 * few.split.warps < static_cast<int>(launches[0].block[0]));

  const auto at = [&](const void* pointer) {
    return static_cast<const char*>(pointer) - static_cast<const char*>(layer.workspace);
  };
  const int64_t sharing = few.split.warps % few.split.parts == 0
                              ? 0
                              : (workers + few.split.warps - 1) / few.split.warps;
  const int64_t end = at(few.blanking.start) + int64_t{16} * few.blanking.chunks;
  CHECK(at(few.blanking.flags) >= 0);
  CHECK(at(few.blanking.flags + blocks) <= at(few.blanking.passed));
  CHECK(at(few.blanking.passed + 1) <= at(few.blanking.start));
  CHECK(at(few.blanking.start) == at(few.activations));
  CHECK(at(few.activations + layer.tokens * layer.top_k * layer.intermediate) <= at(few.exchange));
  CHECK(at(few.exchange) + sharing * layer.tokens * kernels::kFewSumsBytes == end);
  CHECK(end <= static_cast<int64_t>(layer.workspace_size));
}

TEST_CASE("only a short combine starts before the experts have ended") {
  Operators ops;
  const int64_t tokens = GENERATE(128, 4096);
  const auto launches = ops.run(cubinet_moe, layer_of(CUBINET_FP8, tokens));
  CHECK(launches.at(1).dependent);
  CHECK(launches.at(2).dependent == (tokens == 128));
}

TEST_CASE("wide FP8 experts with many rows run step by step, unless they have biases") {
  Operators ops;
  cubinet_moe_args layer = layer_of(CUBINET_FP8, 37450);
  check_order(ops.run(cubinet_moe, layer),
              {"sort", "quantize", "gemm", "quantize", "gemm", "combine"});
  layer.down_bias = somewhere();
  check_order(ops.run(cubinet_moe, layer), {"prepare", "hopper_experts", "combine"});
}

TEST_CASE("smaller FP8 experts stay fused, however many rows they get") {
  Operators ops;
  cubinet_moe_args layer = layer_of(CUBINET_FP8, 37450);
  (GENERATE(false, true) ? layer.hidden : layer.intermediate) /= 2;
  check_order(ops.run(cubinet_moe, layer), {"prepare", "hopper_experts", "combine"});
}

TEST_CASE("a few tokens of MXFP4 with FP8 rows are sorted if their tiles fill the GPU") {
  Operators ops;
  cubinet_moe_args layer = layer_of(CUBINET_MXFP4, 8);
  layer.rows_type = CUBINET_FP8;
  check(cubinet_moe_workspace(&layer, &layer.workspace_size));
  check_order(ops.run(cubinet_moe, layer), {"prepare", "hopper_experts", "combine"});
  layer.experts = 8;
  layer.top_k = 2;
  layer.hidden = 2048;
  check_order(ops.run(cubinet_moe, layer), {"few_tokens"});
}

TEST_CASE("FP8 tokens are widened only for kernels that cannot take them as they are") {
  Operators ops;
  const auto launches = [&](cubinet_type type, int64_t tokens, cubinet_scaling scaling) {
    cubinet_moe_args layer = layer_of(type, tokens);
    layer.x_type = CUBINET_FP8;
    layer.x_scale = somewhere();
    layer.x_scaling = scaling;
    check(cubinet_moe_workspace(&layer, &layer.workspace_size));
    return ops.run(cubinet_moe, layer);
  };
  check_order(launches(CUBINET_FP8, 300, CUBINET_PER_ROW),
              {"prepare", "hopper_experts", "combine"});
  check_order(launches(CUBINET_FP8, 300, CUBINET_PER_BLOCK),
              {"sort", "move_fp8", "gemm", "quantize", "gemm", "combine"});
  check_order(launches(CUBINET_FP8, 8, CUBINET_PER_BLOCK), {"move_fp8", "few_tokens"});
  check_order(launches(CUBINET_NVFP4, 300, CUBINET_PER_TENSOR),
              {"move_fp8", "prepare", "hopper_experts", "combine"});
}

TEST_CASE("the portable kernels run a plain layer step by step, and any other fused") {
  Operators ops("test-archives/compute_80", {{{89, 128}}});
  const int64_t tokens = GENERATE(1, 300);
  check_order(ops.run(cubinet_moe, layer_of(CUBINET_BF16, tokens)),
              {"sort", "scatter", "gemm", "gemm", "combine"});
  check_order(ops.run(cubinet_moe, layer_of(GENERATE(CUBINET_MXFP4, CUBINET_INT4), tokens)),
              {"prepare", "portable_experts", "portable_experts", "combine"});
}

TEST_CASE("an archive with no expert kernels still runs plain layers") {
  Operators ops("test-archives/no-experts");
  check_order(ops.run(cubinet_moe, layer_of(CUBINET_BF16, 300)),
              {"sort", "scatter", "gemm", "gemm", "combine"});
  CHECK_THROWS_WITH(ops.run(cubinet_moe, layer_of(CUBINET_MXFP4, 300)),
                    has("no usable mxfp4_bf16 variant of 'moe_experts'"));
}

TEST_CASE("a program built before the layer's later fields still runs it") {
  Operators ops;
  cubinet_moe_args layer = layer_of(CUBINET_BF16, 300);
  layer.size = offsetof(cubinet_moe_args, gating);
  layer.limit = -1;  // which would be refused, if it were read
  CHECK(cubinet_moe(ops.handle, &ops.queue, &layer) == CUBINET_OK);
  CHECK(stand_in::control().take_launches().size() == 3);
}

#if CUBINET_BLACKWELL
TEST_CASE("on Blackwell, a layer's own workspace serves its GEMMs") {
  Operators ops("kernels", kB200);
  ops.start();
  check_order(ops.run(cubinet_moe, layer_of(CUBINET_BF16, 300)),
              {"sort", "scatter", "set_up", "Sm100", "Sm100", "set_up", "Sm100", "combine"});
  check_order(ops.run(cubinet_moe, layer_of(CUBINET_FP8, 300)),
              {"sort", "quantize", "set_up", "Sm100", "quantize", "set_up", "Sm100", "combine"});
  check_order(ops.run(cubinet_moe, layer_of(CUBINET_MXFP4, 300)),
              {"prepare", "portable_experts", "portable_experts", "combine"});
  CHECK(ops.warnings.empty());
}
#endif

TEST_CASE("a layer of no tokens launches nothing") {
  CHECK(Operators().run(cubinet_moe, layer_of(CUBINET_BF16, 0)).empty());
}

TEST_CASE("every kernel of a layer keeps to the cap") {
  Operators ops;
  ops.queue.max_sms = GENERATE(1, 20);
  const auto type = GENERATE(CUBINET_FP16, CUBINET_FP8, CUBINET_MXFP4);
  const auto launches = ops.run(cubinet_moe, layer_of(type, GENERATE(1, 4096)));
  REQUIRE_FALSE(launches.empty());
  for (const auto& launch : launches) CHECK(static_cast<int>(launch.grid[0]) <= ops.queue.max_sms);
}

TEST_CASE("a workspace may pass 4 GB") {
  CHECK(layer_of(CUBINET_BF16, 37450).workspace_size >= size_t{37450} * 8 * (7168 + 2048) * 2);
}

TEST_CASE("4-bit experts need no more workspace than BF16 ones") {
  const int64_t tokens = GENERATE(1, 300, 16384);
  CHECK(layer_of(GENERATE(CUBINET_MXFP4, CUBINET_INT4), tokens).workspace_size <=
        layer_of(CUBINET_BF16, tokens).workspace_size);
}

TEST_CASE("packed MXFP4 pads only its scales to whole steps, and adds one for each row") {
  const size_t row = 2880 / 2 + 2944 / 32 + sizeof(float);
  CHECK(packing_of(CUBINET_MXFP4).packed_size == row * 5760 * 4);
}
