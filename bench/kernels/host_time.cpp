// The host's time for one C call, beside cuLaunchKernel of a kernel with nothing to do.
//
//   host_time build/kernels.cubinet
#include <cubinet_ops.h>
#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cubinet.hpp>
#include <functional>

namespace {

using cubinet::check;
using cubinet::defaults;

template <typename Function>
Function* symbol(const char* name) {
  void* address = nullptr;
  check(cubinet_driver_symbol(name, &address));
  return reinterpret_cast<Function*>(address);
}

void succeed(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

// The median of short bursts, so that the launch queue never fills.
void report(const char* name, const std::function<void()>& call) {
  constexpr int kCalls = 100;
  std::vector<double> times(101);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    succeed(symbol<decltype(cuCtxSynchronize)>("cuCtxSynchronize")());
  }
  std::sort(times.begin(), times.end());
  std::printf("%-18s %.2f us\n", name, times[times.size() / 2] / kCalls);
}

void report_bare_launch(CUstream stream) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  succeed(symbol<decltype(cuModuleLoadData)>("cuModuleLoadData")(
      &module, ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry idle() { ret; }"));
  succeed(symbol<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(&function, module, "idle"));
  auto* launch = symbol<decltype(cuLaunchKernel)>("cuLaunchKernel");
  report("bare launch",
         [&] { succeed(launch(function, 1, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr)); });
}

void report_operators(cubinet_ops* ops, CUstream stream) {
  constexpr size_t kPart = 32 << 20;
  CUdeviceptr memory = 0;
  succeed(symbol<decltype(cuMemAlloc)>("cuMemAlloc_v2")(&memory, 4 * kPart));
  succeed(symbol<decltype(cuMemsetD8)>("cuMemsetD8_v2")(memory, 0, 4 * kPart));
  const auto part = [&](int index) { return reinterpret_cast<void*>(memory + index * kPart); };
  auto queue = defaults<cubinet_queue>();
  queue.stream = stream;

  cubinet_gemm_args gemm{
      .size = sizeof gemm, .m = 64, .n = 2048, .k = 2048, .a = part(0), .b = part(1), .d = part(2)};
  report("gemm", [&] { check(cubinet_gemm(ops, &queue, &gemm)); });
  gemm.type = CUBINET_FP8;
  gemm.a_scale = gemm.b_scale = static_cast<const float*>(part(3));
  report("gemm_fp8", [&] { check(cubinet_gemm(ops, &queue, &gemm)); });
  gemm.layout = CUBINET_OFFSETS;
  gemm.groups = 8;
  gemm.index = static_cast<const int32_t*>(part(3));
  report("grouped_gemm_fp8", [&] { check(cubinet_gemm(ops, &queue, &gemm)); });

  const cubinet_quantize_args quantize{.size = sizeof quantize,
                                       .rows = 64,
                                       .columns = 2048,
                                       .x = part(0),
                                       .out = part(1),
                                       .scale = static_cast<float*>(part(2))};
  report("quantize_fp8", [&] { check(cubinet_quantize_fp8(ops, &queue, &quantize)); });
}

}  // namespace

int main(int count, char** words) try {
  auto options = defaults<cubinet_options>();
  options.paths = words + 1;
  options.path_count = count - 1;
  cubinet_ops* ops = nullptr;
  check(cubinet_ops_open(&options, &ops));
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  succeed(symbol<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain")(&context, 0));
  succeed(symbol<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent")(context));
  succeed(symbol<decltype(cuStreamCreate)>("cuStreamCreate")(&stream, CU_STREAM_DEFAULT));
  report_bare_launch(stream);
  report_operators(ops, stream);
  cubinet_ops_close(ops);
} catch (const std::exception& error) {
  std::fprintf(stderr, "host_time: %s\n", error.what());
  return 1;
}
