// Threads, forks and bare environments.
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "common/system/files.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "runtime/hopper.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

constexpr int kThreads = 32;

// Starts the threads together, and gives the errors that they threw.
Names in_threads(const std::function<void(int)>& work) {
  Names errors(kThreads);
  std::latch ready(kThreads);
  std::vector<std::thread> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads[i] = std::thread([&, i] {
      ready.arrive_and_wait();
      try {
        work(i);
      } catch (const std::exception& error) {
        errors[i] = error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

// Runs the hidden test case of this name in a process that has not touched CUDA, in an empty
// folder, and with no environment but the library path and `variables`.
void in_new_process(const std::string& name, Names variables = {}) {
  if (const char* path = std::getenv("LD_LIBRARY_PATH")) {
    std::string& absolute = variables.emplace_back("LD_LIBRARY_PATH=");
    for (const std::string& folder : split(path, ":"))
      absolute += fs::absolute(folder).string() + ':';
  }
  const Scratch scratch;
  const Outcome outcome = run({{fs::read_symlink("/proc/self/exe"), name},
                               variables,
                               scratch.path(),
                               std::chrono::minutes(5)});
  INFO(outcome.log);
  CHECK(outcome.succeeded());
  CHECK(fs::is_empty(scratch.path()));
}

bool holds_in_child(const std::function<bool()>& claim) {
  const pid_t child = fork();
  if (child == 0) std::_Exit(claim() ? EXIT_SUCCESS : EXIT_FAILURE);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST_CASE_METHOD(Hopper, "32 threads start, load and launch at once", "[driver]") {
  // Some variants must pass damage, so that the threads also race through the fallbacks.
  const auto artifacts = built({"sm_90a", "compute_80"});
  const std::string image = damaged(pack(artifacts), built({"sm_90a"}, "scale")[3].code);
  for (int round = 0; round < 5; ++round) {
    const Program program({.images = {image}, .required = Names{"architecture"}});
    const Names errors = in_threads([&](int i) {
      if (i % 8 == 0) program.set.preload(0);
      const Kernel scale = program.set.list(0, "scale")[i % 4];
      scale.info();
      scale.launch(shape(1, 2), out + 4 * i, 2);
      auto config = shape(1, 256);
      config.shared_memory = (100 + i) << 10;
      program.set.find(0, "staged", {{"kilobytes", "16"}}).launch(config, out + 4 * i + 2);
      program.set.profile(0);
    });
    CHECK(errors == Names(kThreads));
    CHECK(program.warnings.size() == 2);
    if (!real) {
      CHECK(stand_in::control().take_launches().size() == 2 * kThreads);
      CHECK(stand_in::control().counts().images == 11 * (round + 1));
      continue;
    }
    std::vector<int> expected;
    for (int i = 0; i < kThreads; ++i) {
      const int offset = i % 2 * 7;
      expected.insert(expected.end(), {offset, 2 + i % 4 / 2 + offset, 16, (100 + i) << 10});
    }
    CHECK(results(expected.size()) == expected);
  }
}

TEST_CASE("Threads start different devices at once", "[stand-in]") {
  auto& driver = machine({80, 90, 100, 103});
  const Program program({.images = {built_archive()}});
  Names targets(kThreads);
  CHECK(in_threads([&](int i) { targets[i] = program.target_of("architecture", i % 4); }) ==
        Names(kThreads));
  const Names expected{"sm_80", "sm_90a", "sm_100a", "sm_100f"};
  for (int i = 0; i < kThreads; ++i) CHECK(targets[i] == expected[i % 4]);
  CHECK(driver.counts().images == 4 * 6);
}

TEST_CASE_METHOD(Hopper, "Each thread has its own last error", "[driver]") {
  const Program program({.images = {built_archive()}});
  const Names errors = in_threads([&](int i) { program.set.start(1000 + i); });
  for (int i = 0; i < kThreads; ++i) CHECK_THAT(errors[i], has(std::to_string(1000 + i)));
}

TEST_CASE_METHOD(Hopper, "A set opened before a fork works on both sides", "[driver]") {
  in_new_process("forking");
}

TEST_CASE("forking", "[.]") {
  const Scratch scratch;
  write_file(scratch.path() / "a.cubinet", built_archive());
  const Program program({.paths = {scratch.path()}});
  const Program unstarted({.paths = {scratch.path()}});
  CHECK(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == nullptr);
  CHECK(holds_in_child([&] { return cubinet_preload(program.set.handle(), 0, nullptr) == 0; }));
  CHECK(program.target_of("architecture") == "sm_90a");

  // CUDA does not survive a fork, and the error says so.
  CHECK(holds_in_child([&] {
    return cubinet_start(unstarted.set.handle(), 0) == CUBINET_DRIVER &&
           std::string(cubinet_last_error()).find("fork") != std::string::npos;
  }));
}

TEST_CASE_METHOD(Hopper, "Kernels run with no HOME and an empty PATH", "[driver]") {
  in_new_process("running", {"PATH="});
}

TEST_CASE_METHOD(Hopper, "running", "[.]") {
  CHECK(architecture_run_by(Program({.images = {built_archive()}})) == 900);
}

TEST_CASE_METHOD(Hopper, "A driver that sees no device says so", "[driver]") {
  in_new_process("finding no device", {"CUDA_VISIBLE_DEVICES=", "CUBINET_STAND_IN=no-device"});
}

TEST_CASE("finding no device", "[.]") {
  CHECK_THAT(Program({.images = {built_archive()}}).start_error(CUBINET_NO_DEVICE),
             has("sees no device") && has("CUDA_VISIBLE_DEVICES"));
}

TEST_CASE("A failure to initialise CUDA is not remembered", "[stand-in]") {
  in_new_process("initialising again");
}

TEST_CASE("initialising again", "[.]") {
  const Program program({.images = {built_archive()}});
  machine().fail_next("cuInit", CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  CHECK_THAT(program.start_error(CUBINET_DRIVER), has("MISMATCH (803)") && has("kernel module"));
  for (const auto& [result, fix] :
       {std::pair{CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, "cuda/compat"},
        {CUDA_ERROR_SYSTEM_NOT_READY, "fabricmanager"},
        {CUDA_ERROR_DEVICE_UNAVAILABLE, "compute mode"},
        {CUDA_ERROR_MPS_CONNECTION_FAILED, "MPS daemon"}}) {
    machine().fail_next("cuInit", result);
    CHECK_THAT(program.start_error(CUBINET_DRIVER), has(std::to_string(result)) && has(fix));
  }
  CHECK(program.target_of("architecture") == "sm_90a");
}
