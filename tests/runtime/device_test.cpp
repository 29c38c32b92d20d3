// Start-up on the devices and drivers that the stand-in can play.
#include "runtime/hopper.hpp"

using namespace cubinet;
using namespace cubinet::test;

TEST_CASE("Each device gets an artifact that its driver accepts", "[stand-in]") {
  const auto served = [](int capability, const Names& targets) {
    auto& driver = machine({capability});
    std::string target =
        Program({.images = {pack(built(targets, "architecture"))}}).target_of("architecture");
    CHECK(driver.counts().images == 1);
    return target;
  };
  for (const int capability : {103, 110, 121}) {
    CHECK(served(capability, {"sm_100a", "compute_80"}) == "compute_80");
  }
  const Names all{"sm_80", "sm_90", "sm_90a", "sm_100a", "sm_100f", "compute_80"};
  CHECK(served(80, all) == "sm_80");
  CHECK(served(87, all) == "compute_80");
  CHECK(served(89, all) == "sm_80");
  CHECK(served(90, all) == "sm_90a");
  CHECK(served(100, all) == "sm_100a");
  CHECK(served(103, all) == "sm_100f");
  CHECK(served(110, all) == "compute_80");
}

TEST_CASE_METHOD(Hopper, "With nothing for the device, start-up says what to build", "[driver]") {
  const Program program({.images = {pack(built({"sm_100a", "sm_80"}))}});
  CHECK_THAT(program.start_error(), has("'architecture'") && has("(9.0, driver ") &&
                                        has("sm_100a  runs on 10.0 only") &&
                                        has("sm_80  runs on 8.0") && has("--targets sm_90"));
  error_of(CUBINET_NO_KERNEL, [&] { program.set.preload(0); });
}

TEST_CASE("A driver older than the code fails at start-up, with both versions", "[stand-in]") {
  const std::string target = GENERATE("sm_90a", "compute_80");
  const auto from_cuda_13 = [](Artifact& artifact) {
    artifact.entry.compiled.toolkit = 13010;
    artifact.entry.compiled.ptx_version = 9010;
  };
  const Program program(
      {.images = {pack(edited(built({target}, "advance"), "advance", from_cuda_13))}});
  auto& driver = machine({90}, 12080);
  CHECK_THAT(program.start_error(), has(target == "sm_90a" ? "needs driver 13.0, not 12.8"
                                                           : "needs driver 13.1, not 12.8") &&
                                        has("Upgrade the driver"));
  CHECK(driver.counts().images == 0);

  // A cubin runs on any driver of its toolkit's major version; PTX does not.
  machine({90}, 13000);
  CHECK(cubinet_start(program.set.handle(), 0) ==
        (target == "sm_90a" ? CUBINET_OK : CUBINET_NO_KERNEL));
}

TEST_CASE("A variant too big for the device's shared memory is skipped", "[stand-in]") {
  machine({89});
  const Program program({.images = {built_archive()}});
  const auto usable = program.set.list(0, "staged");
  REQUIRE(usable.size() == 1);
  CHECK(usable[0].constant("shared_memory") == 16 << 10);
  const auto reason = has("needs 144 KB of shared memory; the device has 99 KB");
  CHECK_THAT(program.set.profile(0).skipped, reason);
  const auto find_large = [&] { program.set.find(0, "staged", {{"kilobytes", "143"}}); };
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, find_large), reason);
}

TEST_CASE("Only kernels meant for the device are required by default", "[stand-in]") {
  machine({80});
  const auto hopper_only = edited(built({"sm_90a"}, "clustered"), "clustered",
                                  [](Artifact& a) { a.entry.supports = ">=90"; });
  Options options{.images = {pack(built({"sm_80"})), pack(hopper_only)}};
  const Program program(options);
  program.set.start(0);
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, [&] { program.target_of("clustered"); }), has("9.0 only"));
  CHECK_THAT(Program({.images = {pack(hopper_only)}}).start_error(), has("any kernel"));

  options.required = {"architecture", "clustered", "absent"};
  CHECK_THAT(Program(options).start_error(), has("kernels 'clustered', 'absent'"));
}

TEST_CASE_METHOD(Hopper, "A lock requires its kernels, though no archive holds them", "[driver]") {
  Options options{.images = {pack(built({"sm_90"}))}, .lock = built_lock()};
  CHECK_THAT(Program(options).start_error(), has("'add_up', 'advance'") && has("does not hold"));
  options.required = Names{};
  CHECK(architecture_run_by(Program(options)) == 900);
  options.images.clear();
  CHECK_THAT(Program(options).start_error(), has("any kernel") && has("CUBINET_PATH"));
}

TEST_CASE("One set serves two GPU models, and leaves the thread's context alone", "[stand-in]") {
  auto& driver = machine({90, 100, 75});
  {
    const Program program({.images = {built_archive()}, .required = Names{"architecture"}});
    CHECK(cubinet_start(program.set.handle(), 2) == CUBINET_NO_KERNEL);
    const bool has_context = GENERATE(false, true);
    CUcontext before = nullptr;
    if (has_context) DRIVER(cuDevicePrimaryCtxRetain)(&before, 0);
    DRIVER(cuCtxSetCurrent)(before);
    for (const int device : {1, 0, 1}) {
      program.set.find(device, "architecture").launch(shape(1, 1), &driver);
      const auto launch = Hopper::only_launch();
      CHECK(launch.device == device);
      CHECK(launch.target == (device == 0 ? "sm_90a" : "sm_100a"));
    }
    CUcontext after = nullptr;
    DRIVER(cuCtxGetCurrent)(&after);
    CHECK(after == before);
    if (has_context) DRIVER(cuDevicePrimaryCtxRelease)(0);
  }
  CHECK(driver.counts().libraries == 0);
  CHECK(driver.counts().retained == 0);
}

TEST_CASE_METHOD(Hopper, "A device that does not exist is named", "[driver]") {
  const Program program({.images = {built_archive()}});
  for (const int device : {-1, 1000}) {
    CHECK_THAT(error_of(CUBINET_NO_DEVICE, [&] { program.set.start(device); }),
               has("no device " + std::to_string(device)));
  }
}
