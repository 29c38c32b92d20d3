// Launching: arguments, shapes, shared memory, clusters, globals and graphs.
#include <array>

#include "runtime/hopper.hpp"
#include "runtime/per_thread.hpp"

using namespace cubinet;
using namespace cubinet::test;
using Ints = std::vector<int>;
using stand_in::Triple;

namespace {

template <typename T>
std::string raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

}  // namespace

TEST_CASE_METHOD(Hopper, "The variant that was asked for runs, as cubin and as PTX", "[driver]") {
  const std::string target = GENERATE("sm_90a", "compute_80");
  const Program program({.images = {pack(built({target}))}, .lock = built_lock()});
  const Kernel kernel = program.set.find(0, "scale", {{"factor", "3"}, {"offset", "7"}});
  CHECK(kernel.info().target == target);
  kernel.launch(shape(2, 2), out, 3);
  if (real) {
    CHECK(results(4) == Ints{7, 10, 13, 0});
  } else {
    const auto launch = only_launch();
    CHECK(launch.symbol == "_Z5scaleILi3ELi7EEvPii");
    CHECK(launch.grid == Triple{2, 1, 1});
    CHECK(launch.block == Triple{2, 1, 1});
    CHECK(launch.cluster == Triple{1, 1, 1});
    CHECK_FALSE(launch.dependent);
  }
}

TEST_CASE_METHOD(Hopper, "Arguments of mixed sizes arrive whole", "[driver]") {
  const Program program({.images = {pack(built({GENERATE("sm_90a", "compute_80")}))}});
  const std::array<int64_t, 3> triple{20, 300, 4000};
  program.set.find(0, "add_up").launch(shape(1, 1), out, char{1}, triple, 50000.0);
  if (real) {
    CHECK(results(1)[0] == 54321);
  } else {
    CHECK(only_launch().arguments == Names{raw(out), "\1", raw(triple), raw(50000.0)});
  }
}

TEST_CASE_METHOD(Hopper, "Other arguments than the kernel's are refused before launch",
                 "[driver]") {
  const Program program({.images = {pack(built({GENERATE("sm_90a", "compute_80")}))}});
  const Kernel kernel = program.set.find(0, "scale", {{"factor", "3"}, {"offset", "7"}});
  const auto refusal = [&](const auto&... arguments) {
    return error_of(CUBINET_INVALID_ARGUMENT, [&] { kernel.launch(shape(1, 1), arguments...); });
  };
  CHECK_THAT(refusal(out, int64_t{1}), has("scale/plain[factor=3,offset=7]") &&
                                           has("2 arguments of (8, 4)") && has("(8, 8)"));
  CHECK_THAT(refusal(1, out), has("(4, 8)"));
  CHECK_THAT(refusal(out, 1, 1), has("3 arguments"));
  CHECK_THAT(refusal(), has("0 arguments"));
  CHECK((real ? results(1)[0] == 0 : stand_in::control().take_launches().empty()));
}

TEST_CASE_METHOD(Hopper, "A shape that cannot run is an error, and the kernel stays usable",
                 "[driver]") {
  const Program program({.images = {built_archive()}});
  const Kernel kernel = program.set.find(0, "architecture");
  auto config = shape(1, 1);
  auto status = CUBINET_DRIVER;
  SECTION("no blocks") { config = shape(0, 1), status = CUBINET_INVALID_ARGUMENT; }
  SECTION("no threads") { config = shape(1, 0), status = CUBINET_INVALID_ARGUMENT; }
  SECTION("too many threads") { config = shape(1, 1025); }
  SECTION("too many blocks in y") { config.grid[1] = 65536; }
  SECTION("a cluster that does not divide the grid") { config.grid[0] = 3, config.cluster[0] = 2; }
  SECTION("a cluster whose size overflows") {
    config.cluster[0] = config.cluster[1] = config.cluster[2] = 1 << 22;
    status = CUBINET_INVALID_ARGUMENT;
  }
  CHECK_THAT(error_of(status, [&] { kernel.launch(config, out); }), has("grid"));
  CHECK(architecture_run_by(program) == 900);
}

TEST_CASE_METHOD(Hopper, "Shared memory follows the constant, unless the launch gives it",
                 "[driver]") {
  const Program program({.images = {pack(built({GENERATE("sm_90a", "compute_80")}))}});
  const Kernel kernel = program.set.find(0, "staged", {{"kilobytes", "143"}});
  auto config = shape(1, 256);
  // The kernel has 1 KB of static shared memory, and the device 227 KB in all.
  for (const uint32_t given : {0, 4 << 10, 226 << 10, 0}) {
    const int expected = given == 0 ? 143 << 10 : static_cast<int>(given);
    config.shared_memory = given;
    kernel.launch(config, out);
    CHECK((real ? results(2)[1] : static_cast<int>(only_launch().shared_memory)) == expected);
  }
  config.shared_memory = (226 << 10) + 1;
  CHECK_THAT(error_of(CUBINET_INVALID_ARGUMENT, [&] { kernel.launch(config, out); }),
             has("231425") && has("231424"));
}

TEST_CASE_METHOD(Hopper, "Clusters launch, past the portable size too", "[driver]") {
  const Program program({.images = {built_archive()}});
  const uint32_t size = GENERATE(1, 2, 8, 16);
  auto config = shape(32, 1);
  config.cluster[0] = size;
  program.set.find(0, "clustered").launch(config, out);
  if (real) {
    CHECK(results(32) == Ints(32, size));
  } else {
    CHECK(only_launch().cluster == Triple{size, 1, 1});
  }
}

TEST_CASE_METHOD(Hopper, "A launch is dependent only if its code can wait", "[driver]") {
  const std::string target = GENERATE("sm_90a", "compute_80");
  const Program program({.images = {pack(built({target}))}});
  auto config = shape(64, 1);
  config.dependent = 1;
  for (int i = 0; i < 100; ++i) {
    program.set.find(0, "clustered").launch(config, out);
    if (!real) CHECK(only_launch().dependent == (target == "sm_90a"));
  }
  if (real) CHECK(results(64) == Ints(64, 100));
}

TEST_CASE("Before driver 12.3, a launch into a graph is not dependent", "[stand-in]") {
  const int driver = GENERATE(12020, 12030);
  int captured = 0;
  int other = 0;
  stand_in::control().reset({.driver = driver, .capturing = &captured});
  Artifact from_cuda_12 = built({"sm_90a"}, "clustered")[0];
  from_cuda_12.entry.compiled.toolkit = 12000;
  from_cuda_12.code.replace(from_cuda_12.code.find("tools, release "), 17, "tools, release 12");
  const Program program({.images = {pack({from_cuda_12})}});
  const auto is_dependent = [&](void* stream) {
    auto config = shape(1, 1);
    config.dependent = 1;
    config.stream = stream;
    program.set.find(0, "clustered").launch(config, stream);
    return Hopper::only_launch().dependent;
  };
  CHECK(is_dependent(&captured) == (driver == 12030));
  CHECK(is_dependent(&other));
  stand_in::control().fail_next("cuStreamIsCapturing", CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  CHECK(is_dependent(nullptr) == (driver == 12030));
}

TEST_CASE_METHOD(Hopper, "Stream 0 is the default stream of the code that launches", "[driver]") {
  const Program program({.images = {built_archive()}});
  const Kernel kernel = program.set.find(0, "clustered");
  auto config = shape(1, 1);
  if (real) {
    // The legacy stream cannot be captured, so the launch reaches the graph only on the thread's.
    REQUIRE(DRIVER(cuStreamBeginCapture)(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL) == 0);
    CHECK_NOTHROW(launch_per_thread(kernel, config, out));
    CUgraph graph = nullptr;
    REQUIRE(DRIVER(cuStreamEndCapture)(CU_STREAM_PER_THREAD, &graph) == CUDA_SUCCESS);
    size_t nodes = 0;
    DRIVER(cuGraphGetNodes)(graph, nullptr, &nodes);
    CHECK(nodes == 1);
    DRIVER(cuGraphDestroy)(graph);
    return;
  }
  kernel.launch(config, out);
  CHECK(only_launch().stream == nullptr);
  launch_per_thread(kernel, config, out);
  CHECK(only_launch().stream == CU_STREAM_PER_THREAD);
  config.stream = CU_STREAM_LEGACY;
  launch_per_thread(kernel, config, out);
  CHECK(only_launch().stream == CU_STREAM_LEGACY);
}

TEST_CASE("Every field of a launch reaches the driver", "[stand-in]") {
  machine();
  const Program program({.images = {built_archive()}});
  int stream = 0;
  const cubinet_launch_config config{sizeof config, {4, 6, 7}, {8, 9, 10}, {2, 3, 1}, 64, 1,
                                     &stream};
  program.set.find(0, "clustered").launch(config, &stream);
  const auto launch = Hopper::only_launch();
  CHECK(launch.grid == Triple{4, 6, 7});
  CHECK(launch.block == Triple{8, 9, 10});
  CHECK(launch.cluster == Triple{2, 3, 1});
  CHECK(launch.shared_memory == 64);
  CHECK(launch.dependent);
  CHECK(launch.stream == &stream);
}

TEST_CASE_METHOD(Hopper, "A kernel's globals and CUfunction serve the driver's calls", "[driver]") {
  const Program program({.images = {pack(built({GENERATE("sm_90a", "compute_80")}))}});
  const Kernel kernel = program.set.find(0, "advance");
  void* address = nullptr;
  size_t size = 0;
  check(cubinet_global(kernel.handle(), "step", &address, &size));
  REQUIRE(size == sizeof(int));
  const int step = 41;
  REQUIRE(DRIVER(cuMemcpyHtoD)(reinterpret_cast<CUdeviceptr>(address), &step, size) == 0);

  const CUlaunchConfig config{1, 1, 1, 1, 1, 1};
  void* arguments[] = {static_cast<void*>(&out)};
  const auto function = static_cast<CUfunction>(kernel.function());
  REQUIRE(DRIVER(cuLaunchKernelEx)(&config, function, arguments, nullptr) == CUDA_SUCCESS);
  CHECK((real ? results(1)[0] == step : only_launch().symbol == "advance"));

  // Each artifact holds only what its own kernel uses.
  const Kernel other = program.set.find(0, "add_up");
  CHECK(cubinet_global(other.handle(), "step", &address, &size) == CUBINET_INVALID_ARGUMENT);
  CHECK_THAT(cubinet_last_error(), has("add_up has no global 'step'"));
}

TEST_CASE_METHOD(Hopper, "A CUfunction may use the shared memory of its constant", "[driver]") {
  const Program program({.images = {built_archive()}});
  const Kernel kernel = program.set.find(0, "staged", {{"kilobytes", "143"}});
  const CUlaunchConfig config{1, 1, 1, 256, 1, 1, 143 << 10};
  void* arguments[] = {static_cast<void*>(&out)};
  const auto function = static_cast<CUfunction>(kernel.function());
  CHECK(DRIVER(cuLaunchKernelEx)(&config, function, arguments, nullptr) == CUDA_SUCCESS);
}

TEST_CASE_METHOD(Hopper, "First use may be inside graph capture", "[driver][gpu]") {
  const std::string image = pack(built({GENERATE("sm_90a", "compute_80")}));
  CUstream stream = nullptr;
  REQUIRE(DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS);
  const Program program({.images = {image}});
  auto config = shape(1, 256);
  config.stream = stream;
  program.set.find(0, "staged", {{"kilobytes", "143"}}).launch(config, out + 1);
  config.block[0] = 1;
  program.set.find(0, "advance").launch(config, out);
  CUgraph graph = nullptr;
  REQUIRE(DRIVER(cuStreamEndCapture)(stream, &graph) == CUDA_SUCCESS);
  CHECK(results(3) == Ints{0, 0, 0});

  CUgraphExec runnable = nullptr;
  REQUIRE(DRIVER(cuGraphInstantiateWithFlags)(&runnable, graph, 0) == CUDA_SUCCESS);
  for (int i = 0; i < 3; ++i) REQUIRE(DRIVER(cuGraphLaunch)(runnable, stream) == CUDA_SUCCESS);
  CHECK(results(3) == Ints{3, 143, 143 << 10});
  DRIVER(cuGraphExecDestroy)(runnable);
  DRIVER(cuGraphDestroy)(graph);
  DRIVER(cuStreamDestroy)(stream);
}
