// The host time of a typed launch, against the driver's own calls for the same kernel.
#include <launch_bench_kernels.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <launch_bench_kernels.hpp>

namespace {

// Few enough that the driver's queue never fills, which would time the GPU instead.
constexpr int kLaunches = 200;
constexpr int kRounds = 301;

template <typename... Arguments>
auto driver(const char* name) {
  void* address = nullptr;
  cubinet::check(cubinet_driver_symbol(name, &address));
  return
      [name, function = reinterpret_cast<int (*)(Arguments...)>(address)](Arguments... arguments) {
        if (const int result = function(arguments...))
          throw std::runtime_error(name + (" failed with CUDA error " + std::to_string(result)));
      };
}

struct Contender {
  const char* name;
  std::function<void()> launch;
  std::vector<double> microseconds;
};

void measure() {
  const cubinet::Set set(launch_bench_kernels_options());
  const launch_bench_kernels::scale scale(set, 0);
  void* context = nullptr;
  void* stream = nullptr;
  driver<void**, int>("cuDevicePrimaryCtxRetain")(&context, 0);
  driver<void*>("cuCtxSetCurrent")(context);
  driver<void**, unsigned>("cuStreamCreate")(&stream, 1);
  const auto synchronise = driver<void*>("cuStreamSynchronize");
  const auto launch = driver<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             unsigned, void*, void**, void**>("cuLaunchKernel");

  float factor = 2;
  float* none = nullptr;
  int count = 0;
  void* function = scale.function();
  void* arguments[] = {&factor, static_cast<void*>(&none), static_cast<void*>(&none), &count};
  Contender contenders[] = {
      {"cuLaunchKernel",
       [&] { launch(function, 1, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr); }},
      {"typed launcher", [&] {
         scale({1, 32, 0, stream}, factor, none, none, count);
       }}};
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < kLaunches; ++i) contender.launch();
      const std::chrono::duration<double, std::micro> taken =
          std::chrono::steady_clock::now() - start;
      contender.microseconds.push_back(taken.count() / kLaunches);
      synchronise(stream);
    }
  }
  for (Contender& contender : contenders) {
    std::ranges::sort(contender.microseconds);
    const double median = contender.microseconds[kRounds / 2];
    std::printf("%s  %.3f us  %.3fx\n", contender.name, median,
                median / contenders[0].microseconds[kRounds / 2]);
  }
}

}  // namespace

int main() try { measure(); } catch (const std::exception& error) {
  std::fprintf(stderr, "launch_bench: %s\n", error.what());
  return 1;
}
