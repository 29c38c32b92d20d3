#include <atomic>
#include <thread>

#include "operators.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

int64_t tile_size(const cubinet_plan& plan) {
  return Kernel(plan.kernel).constant("rows") * Kernel(plan.kernel).constant("columns");
}

}  // namespace

TEST_CASE("large GEMMs get large tiles that share their loads") {
  Operators ops;
  const auto plan =
      ops.plan(gemm_of(GENERATE(CUBINET_BF16, CUBINET_FP16, CUBINET_FP8), 8192, 8192, 8192));
  CHECK(implementation(plan) == "hopper");
  CHECK(tile_size(plan) >= 128 * 192);
  CHECK(plan.blocks == 132);
  CHECK(plan.paired == 1);
}

TEST_CASE("a few rows by a narrow matrix still fill the chip") {
  Operators ops;
  const auto type = GENERATE(CUBINET_BF16, CUBINET_FP8);
  const auto plan = ops.plan(gemm_of(type, GENERATE(1, 16, 128), 1536, 12288));
  CHECK(plan.split > 1);
  CHECK(plan.blocks >= 66);
}

TEST_CASE("an M that a short tile holds does not get a tall one") {
  Operators ops;
  const auto type = GENERATE(CUBINET_BF16, CUBINET_FP8);
  const auto plan = ops.plan(gemm_of(type, GENERATE(2, 34, 57), GENERATE(832, 4096), 7168));
  CHECK((plan.swapped == 1 || Kernel(plan.kernel).constant("rows") <= 64));
}

TEST_CASE("an M that fits no tile's height is laid along its width") {
  Operators ops;
  const auto plan = ops.plan(gemm_of(CUBINET_BF16, 200, 16384, 16384));
  CHECK(plan.swapped == 1);
  CHECK(plan.columns == 200);
  CHECK(ops.plan(gemm_of(CUBINET_FP8, 200, 16384, 16384)).swapped == 0);
}

TEST_CASE("the driver accepts the plans of any shape, and they keep to the cap") {
  Operators ops;
  std::mt19937 random(GENERATE(1, 2));
  for (int i = 0; i < 200; ++i) {
    cubinet_gemm_args args = random_gemm(random);
    ops.queue.max_sms = i % 2 == 0 ? 0 : static_cast<int>(1 + random() % 131);
    args.plan = i % 3 == 0 ? 0 : static_cast<int>(random() % ops.plan(args).count);
    CAPTURE(i, args.m, args.n, args.k);
    const cubinet_plan plan = ops.plan(args);
    const auto launches = ops.run(cubinet_gemm, args);
    REQUIRE(launches.size() == 1);
    CHECK(launches[0].symbol == Kernel(plan.kernel).info().symbol);
    CHECK(static_cast<int>(launches[0].cluster[0]) == plan.split << plan.paired);
    CHECK(static_cast<int>(launches[0].grid[0]) <= (i % 2 == 0 ? 264 : ops.queue.max_sms));
  }
}

TEST_CASE("each GPU gets the best that the archive has for it") {
  const auto [capability, name, target, dependent] =
      GENERATE(table<int, std::string, std::string, bool>({
          {80, "portable", "compute_80", false},
          {89, "portable", "compute_80", false},
          {90, "hopper", "sm_90a", true},
          {103, "portable", "compute_80", false},
          {120, "portable", "compute_80", false},
      }));
  Operators ops("kernels", {{{capability, 48}}});
  for (const auto& args : {gemm_of(CUBINET_FP16, 4096, 4096, 4096),
                           gemm_of(CUBINET_FP8, 4096, 4096, 4096, CUBINET_OFFSETS, 8)}) {
    CHECK(implementation(ops.plan(args)) == name);
    const stand_in::Launch launch = ops.run(cubinet_gemm, args).at(0);
    CHECK(launch.target == target);
    CHECK(launch.dependent == dependent);
    CHECK(launch.grid[0] <= 2 * 48);
  }
}

TEST_CASE("Hopper needs no workspace for groups, and no check at start-up") {
  Operators ops;
  CHECK(ops.start().empty());
  const auto args = gemm_of(CUBINET_FP8, 4096, 4096, 4096, CUBINET_OFFSETS, 8);
  size_t bytes = 1;
  check(cubinet_gemm_workspace(ops.handle, &ops.queue, &args, &bytes));
  CHECK(bytes == 0);
  CHECK(ops.warnings.empty());
}

#if !CUBINET_BLACKWELL
TEST_CASE("a library without launchers says so on Blackwell, and runs the portable kernels") {
  Operators ops("kernels", kB200);
  CHECK(implementation(ops.plan(gemm_of(CUBINET_BF16, 4096, 4096, 4096))) == "portable");
  CHECK_THAT(ops.warnings, has("CUBINET_BLACKWELL=ON"));
}
#endif

TEST_CASE("the queue's stream and flags reach the launch") {
  Operators ops;
  CHECK(ops.run(cubinet_gemm, gemm_of(CUBINET_BF16, 64, 64, 64)).at(0).stream == nullptr);
  ops.queue.stream = somewhere(8);
  ops.queue.flags = CUBINET_NO_OVERLAP | CUBINET_PORTABLE;
  const stand_in::Launch launch = ops.run(cubinet_gemm, gemm_of(CUBINET_BF16, 64, 64, 64)).at(0);
  CHECK(launch.stream == somewhere(8));
  CHECK_FALSE(launch.dependent);
  CHECK_THAT(launch.symbol, has("portable"));
}

TEST_CASE("a filtered archive serves what it holds, and names what it lacks") {
  Operators ops("test-archives/one-tile");
  CHECK(tile_size(ops.plan(gemm_of(CUBINET_BF16, 1, 64, 4096))) == 128 * 256);
  CHECK(ops.run(cubinet_gemm, gemm_of(CUBINET_BF16, 1, 64, 4096)).size() == 1);
  CHECK_THROWS_WITH(ops.run(cubinet_gemm, gemm_of(CUBINET_FP16, 1, 64, 64)),
                    has("no usable fp16 variant of 'gemm'"));
  CHECK_THROWS_WITH(ops.run(cubinet_gemm, gemm_of(CUBINET_FP8, 1, 64, 64)), has("gemm_fp8"));
}

TEST_CASE("stale kernels are refused, by the lock that is compiled in") {
  Operators ops("test-archives/stale");
  CHECK_THROWS_WITH(ops.run(cubinet_gemm, gemm_of(CUBINET_BF16, 1, 64, 64)), has("0.0.1"));
}

TEST_CASE("a variant that the driver refuses gives way to the next") {
  const auto args = gemm_of(CUBINET_BF16, 4096, 4096, 4096);
  const std::string best = Operators().run(cubinet_gemm, args).at(0).symbol;
  Operators ops;
  check(cubinet_start(cubinet_ops_set(ops.handle), 0));
  stand_in::control().fail_next("cuLibraryGetKernel", 209);
  CHECK(ops.run(cubinet_gemm, args).at(0).symbol != best);
}

TEST_CASE("on a part of a GPU, the best plan is one whose cluster fits") {
  const auto args = gemm_of(CUBINET_BF16, 16, 512, 16384);
  REQUIRE(Operators().run(cubinet_gemm, args).at(0).cluster[0] > 4);
  const int largest = GENERATE(1, 2, 4);
  Operators ops("kernels", {{{.largest_cluster = largest}}});
  CHECK(static_cast<int>(ops.run(cubinet_gemm, args).at(0).cluster[0]) == largest);
  CHECK(ops.plan(args).split << ops.plan(args).paired == largest);
}

TEST_CASE("a plan is passed over if the driver calls its cluster invalid, but for no other error") {
  const auto args = gemm_of(CUBINET_BF16, 16, 512, 16384);
  const stand_in::Launch best = Operators().run(cubinet_gemm, args).at(0);
  const auto [result, kept] = GENERATE(table<int, bool>({{912, false}, {1, true}}));
  Operators ops;
  stand_in::control().fail_next("cuOccupancyMaxActiveClusters", result);
  const stand_in::Launch launch = ops.run(cubinet_gemm, args).at(0);
  CHECK((launch.symbol == best.symbol && launch.cluster == best.cluster) == kept);
}

TEST_CASE("threads on two different GPUs share one handle") {
  Operators ops("kernels", {{{90, 132}, {100, 148}}});
  ops.queue.device = 1;
  ops.start();
  std::atomic<int> failures = 0;
  std::vector<std::jthread> threads(16);
  for (int i = 0; i < 16; ++i) {
    threads[i] = std::jthread([&, i] {
      const cubinet_queue queue{.size = sizeof queue, .device = i % 2};
      for (int m = 1; m <= 20; ++m) {
        const auto args = gemm_of(CUBINET_BF16, m * 37, 512, 512);
        failures += cubinet_gemm(ops.handle, &queue, &args) != CUBINET_OK ? 1 : 0;
      }
    });
  }
  threads.clear();
  CHECK(failures == 0);
  const auto launches = stand_in::control().take_launches();
  CHECK(launches.size() == 16 * 20);
  for (const auto& launch : launches)
    CHECK(launch.target == (launch.device == 0 ? "sm_90a" : "sm_100a"));
}
