// The Blackwell family's host side for sm_100, against the real cubins.
#include <cstring>
#include <set>

#include "operators.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

cubinet_gemm_args with_workspace(Operators& ops, cubinet_gemm_args args) {
  check(cubinet_gemm_workspace(ops.handle, &ops.queue, &args, &args.workspace_size));
  if (args.workspace_size != 0) args.workspace = somewhere();
  return args;
}

stand_in::Launch launch_of(const Kernel& kernel, const std::vector<stand_in::Launch>& launches) {
  const auto found = std::ranges::find(launches, kernel.info().symbol, &stand_in::Launch::symbol);
  REQUIRE(found != launches.end());
  return *found;
}

}  // namespace

TEST_CASE("other scales and FP32 results are left to the portable kernels") {
  Operators ops("test-archives/sm_100a", kB200);
  ops.start();
  const auto runs_on = [&](const auto& change) {
    auto args = with_workspace(ops, gemm_of(CUBINET_FP8, 999, 2048, 1024, CUBINET_OFFSETS, 4));
    change(args);
    return implementation(ops.plan(args));
  };
  CHECK(runs_on([](auto& g) { g.b_scale_row_stride = 8; }) == "blackwell");
  CHECK(runs_on([](auto& g) { g.b_scale_row_stride = 9; }) == "portable");
  CHECK(runs_on([](auto& g) { g.b_scale_block_stride = 16; }) == "portable");
  CHECK(runs_on([](auto& g) { g.a_scaling = CUBINET_PER_ROW; }) == "portable");
  CHECK(runs_on([](auto& g) { g.b_scale_type = CUBINET_UE8M0; }) == "portable");
  CHECK(runs_on([](auto& g) { g.d_type = CUBINET_FP32; }) == "portable");
}

// Both sides work these out for themselves: the host from its own instance of the kernel's type.
TEST_CASE("each launch has the parameter size, shared memory, threads and cluster of its cubin") {
  const auto [capability, target] =
      GENERATE(table<int, std::string>({{100, "sm_100a"}, {100, "sm_100f"}, {103, "sm_100f"}}));
  Operators ops("test-archives/" + target, {{{capability, 148}}});
  ops.start();
  std::set<cubinet_kernel*> launched;
  for (const auto type : {CUBINET_BF16, CUBINET_FP16, CUBINET_FP8}) {
    for (const auto layout : {CUBINET_DENSE, CUBINET_OFFSETS}) {
      auto args = with_workspace(ops, gemm_of(type, 999, 2880, 2880, layout, layout * 8));
      for (; implementation(ops.plan(args)) == "blackwell"; ++args.plan) {
        const Kernel kernel(ops.plan(args).kernel);
        const stand_in::Launch launch = launch_of(kernel, ops.run(cubinet_gemm, args));
        CHECK(kernel.info().target == target);
        REQUIRE(kernel.info().argument_count == 1);  // the runtime refuses another size
        CHECK(launch.arguments.at(0).size() == kernel.info().argument_sizes[0]);
        CHECK(launch.shared_memory == kernel.constant("shared_memory"));
        CHECK(launch.block[0] == kernel.constant("threads"));
        const auto cluster = static_cast<uint32_t>(kernel.constant("cluster"));
        CHECK(launch.cluster == stand_in::Triple{cluster, 1, 1});
        launched.insert(kernel.handle());
      }
    }
  }

  size_t held = 0;
  for (const char* name : {"gemm", "gemm_fp8", "grouped_gemm", "grouped_gemm_fp8"}) {
    cubinet_kernel* const* variants = nullptr;
    size_t count = 0;
    check(cubinet_list(cubinet_ops_set(ops.handle), 0, name, &variants, &count));
    held += std::count_if(variants, variants + count, [](cubinet_kernel* variant) {
      return Kernel(variant).info().implementation == std::string("blackwell");
    });
  }
  CHECK(held > 0);
  CHECK(launched.size() == held);
  CHECK(ops.warnings.empty());
}

TEST_CASE("the driver accepts Blackwell's plans of any shape, with the blocks that they promise") {
  Operators ops("kernels", kB200);
  ops.start();
  std::mt19937 random(GENERATE(1, 2));
  for (int i = 0; i < 300; ++i) {
    ops.queue.max_sms = i % 2 == 0 ? 0 : static_cast<int>(1 + random() % 147);
    cubinet_gemm_args args = with_workspace(ops, random_gemm(random));
    args.plan = static_cast<int>(random() % 2);
    CAPTURE(i, args.m, args.n, args.k);
    const cubinet_plan plan = ops.plan(args);
    CHECK(implementation(plan) == "blackwell");
    const auto launches = ops.run(cubinet_gemm, args);
    const stand_in::Launch gemm = launch_of(Kernel(plan.kernel), launches);
    CHECK(static_cast<int>(gemm.grid[0] * gemm.grid[1]) == plan.blocks);
    for (const stand_in::Launch& launch : launches) {
      if (i % 2 == 1) CHECK(static_cast<int>(launch.grid[0] * launch.grid[1]) <= ops.queue.max_sms);
    }
  }
}

TEST_CASE("few rows get the swapped tile, and many get a pair of SMs") {
  Operators ops("kernels", kB200);
  const auto type = GENERATE(CUBINET_BF16, CUBINET_FP8);
  const auto rows_for = [&](int64_t m, cubinet_layout layout, int64_t groups) {
    const auto args = with_workspace(ops, gemm_of(type, m, 4096, 7168, layout, groups));
    return Kernel(ops.plan(args).kernel).constant("rows");
  };
  CHECK(rows_for(8, CUBINET_DENSE, 0) == 32);
  CHECK(rows_for(8192, CUBINET_DENSE, 0) == 256);
  CHECK(rows_for(8 * 128, CUBINET_OFFSETS, 128) == 32);
  CHECK(rows_for(8 * 4096, CUBINET_OFFSETS, 8) == 256);
}

TEST_CASE("with no room for a pair of SMs, a tile for one is taken") {
  Operators ops("kernels", {{{.capability = 100, .largest_cluster = 1}}});
  CHECK(Kernel(ops.plan(gemm_of(CUBINET_BF16, 8192, 4096, 7168)).kernel).constant("rows") == 128);
}

TEST_CASE("a grouped GEMM with no workspace runs on the portable kernels, and says why once") {
  Operators ops("kernels", kB200);
  for (const int m : {100, 200}) {
    CHECK(implementation(ops.plan(gemm_of(CUBINET_BF16, m, 64, 64, CUBINET_OFFSETS, 2))) ==
          "portable");
  }
  CHECK_THAT(ops.warnings, has("cubinet_gemm_workspace"));
  CHECK(std::ranges::count(ops.warnings, '\n') == 1);
}

TEST_CASE("a workspace that is too small is refused before any launch") {
  Operators ops("kernels", kB200);
  ops.start();
  auto args = with_workspace(ops, gemm_of(CUBINET_FP8, 5000, 64, 64, CUBINET_SEGMENTS, 2));
  const std::string needed = std::to_string(args.workspace_size--);
  CHECK_THROWS_WITH(ops.run(cubinet_gemm, args), has("needs " + needed));
  CHECK(stand_in::control().take_launches().empty());
}

TEST_CASE("an archive without the set-up kernel still serves grouped GEMMs") {
  Operators ops("test-archives/no-set-up", kB200);
  const auto grouped = with_workspace(ops, gemm_of(CUBINET_BF16, 99, 64, 64, CUBINET_MASKED, 2));
  CHECK(implementation(ops.plan(grouped)) == "portable");
  CHECK(implementation(ops.plan(gemm_of(CUBINET_BF16, 99, 64, 64))) == "blackwell");
  CHECK_THAT(ops.warnings, has("blackwell_set_up"));
}

TEST_CASE("a tensor map that the driver refuses is an error") {
  Operators ops("kernels", kB200);
  ops.start();
  stand_in::control().fail_next("cuTensorMapEncodeTiled", 1);
  CHECK_THROWS_WITH(ops.run(cubinet_gemm, gemm_of(CUBINET_BF16, 99, 64, 64)),
                    has("cuTensorMapEncodeTiled"));
  CHECK(stand_in::control().take_launches().empty());
}

TEST_CASE("the map of a small tensor has its bit cleared, for drivers up to 13.1") {
  const auto [driver, m, cleared] = GENERATE(
      table<int, int, bool>({{13010, 1023, true}, {13010, 1024, false}, {13020, 1023, false}}));
  Operators ops("kernels", {{{100, 148}}, driver});
  ops.start();
  auto args = gemm_of(CUBINET_BF16, m, 4096, 64);
  args.a = somewhere(4096);
  const std::string params = ops.run(cubinet_gemm, args).at(0).arguments.at(0);
  // The stand-in starts a map with its tensor's address, and always sets the bit.
  const size_t map =
      params.find(std::string_view{reinterpret_cast<const char*>(&args.a), sizeof args.a});
  REQUIRE(map != std::string::npos);
  uint64_t second_word = 0;
  std::memcpy(&second_word, params.data() + map + sizeof args.a, sizeof second_word);
  CHECK((second_word >> 21 & 1) == (cleared ? 0 : 1));
}
