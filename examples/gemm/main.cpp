// Runs a BF16 and an FP8 GEMM from an archive, and checks both against FP64.
// It needs the GPU's driver, and no toolkit to build or to run.
//
//   gemm_example build/kernels.cubinet
#include <cubinet_ops.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cubinet.hpp>
#include <random>

namespace {

constexpr int kM = 200;
constexpr int kN = 576;
constexpr int kK = 1024;
constexpr int kBlock = 128;
constexpr int kBlocks = kK / kBlock;

// A real program has its framework, or the CUDA runtime, for contexts and memory.
template <typename... Arguments>
void driver(const char* name, Arguments... arguments) {
  void* function = nullptr;
  cubinet::check(cubinet_driver_symbol(name, &function));
  if (const int result = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)) {
    throw std::runtime_error(name + (" failed with CUDA error " + std::to_string(result)));
  }
}

template <typename T>
T* upload(const std::vector<T>& values) {
  T* address = nullptr;
  driver("cuMemAlloc_v2", &address, values.size() * sizeof(T));
  driver("cuMemcpyHtoD_v2", address, values.data(), values.size() * sizeof(T));
  return address;
}

double from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

double from_fp8(uint8_t bits) {
  const int exponent = bits >> 3 & 15;
  const double magnitude =
      std::ldexp((exponent == 0 ? 0 : 8) + (bits & 7), std::max(exponent, 1) - 10);
  return bits >= 128 ? -magnitude : magnitude;
}

template <typename T, typename Draw>
std::vector<T> filled(int count, Draw draw) {
  std::vector<T> values(count);
  std::generate(values.begin(), values.end(), draw);
  return values;
}

// `term(row, column, k)` is one product of the reference.
template <typename Term>
bool run(cubinet_ops* ops, const char* name, cubinet_gemm_args args, const Term& term) {
  std::vector<uint16_t> d(kM * kN, 0xffff);
  args.m = kM;
  args.n = kN;
  args.k = kK;
  args.d = upload(d);
  const auto queue = cubinet::defaults<cubinet_queue>();
  cubinet::check(cubinet_gemm(ops, &queue, &args));
  driver("cuMemcpyDtoH_v2", d.data(), args.d, d.size() * sizeof d[0]);

  double error = 0;
  double size = 0;
  for (int i = 0; i < kM * kN; ++i) {
    double expected = 0;
    for (int k = 0; k < kK; ++k) expected += term(i / kN, i % kN, k);
    error += std::pow(from_bf16(d[i]) - expected, 2);
    size += expected * expected;
  }
  auto plan = cubinet::defaults<cubinet_plan>();
  cubinet::check(cubinet_gemm_plan(ops, &queue, &args, &plan));
  const cubinet_kernel_info kernel = cubinet::Kernel(plan.kernel).info();
  const bool right = std::sqrt(error / size) < 3e-3;  // BF16 rounds by up to 2^-8
  std::printf("%s, %s kernel, %s: relative error %.1e, %s\n", name, kernel.implementation,
              kernel.target, std::sqrt(error / size), right ? "ok" : "WRONG");
  return right;
}

bool run_both(cubinet_ops* ops) {
  std::mt19937 random(std::random_device{}());
  const auto bf16 = [&] {
    return std::bit_cast<uint32_t>(std::normal_distribution<float>()(random)) >> 16;
  };
  const auto a = filled<uint16_t>(kM * kK, bf16);
  const auto b = filled<uint16_t>(kN * kK, bf16);
  auto args = cubinet::defaults<cubinet_gemm_args>();
  args.a = upload(a);
  args.b = upload(b);
  const bool first = run(ops, "BF16", args, [&](int row, int column, int k) {
    return from_bf16(a[row * kK + k]) * from_bf16(b[column * kK + k]);
  });

  const auto fp8 = [&] { return random() & 0xbf; };  // any value below 2 in size
  const auto scale = [&] { return std::uniform_real_distribution<float>(0.5, 2)(random); };
  const auto a8 = filled<uint8_t>(kM * kK, fp8);
  const auto b8 = filled<uint8_t>(kN * kK, fp8);
  const auto a_scale = filled<float>(kM * kBlocks, scale);
  const auto b_scale = filled<float>((kN + kBlock - 1) / kBlock * kBlocks, scale);
  args.type = CUBINET_FP8;
  args.a = upload(a8);
  args.b = upload(b8);
  args.a_scale = upload(a_scale);
  args.b_scale = upload(b_scale);
  const bool second = run(ops, "FP8", args, [&](int row, int column, int k) {
    return from_fp8(a8[row * kK + k]) * a_scale[row * kBlocks + k / kBlock] *
           from_fp8(b8[column * kK + k]) * b_scale[column / kBlock * kBlocks + k / kBlock];
  });
  return first && second;
}

}  // namespace

int main(int count, char** words) try {
  if (count < 2) {
    std::fputs("usage: gemm_example ARCHIVE...\n", stderr);
    return 2;
  }
  const char* const required[] = {"gemm", "gemm_fp8"};
  auto options = cubinet::defaults<cubinet_options>();
  options.paths = words + 1;
  options.path_count = count - 1;
  options.required = required;
  options.required_count = std::size(required);
  cubinet_ops* ops = nullptr;
  cubinet::check(cubinet_ops_open(&options, &ops));
  const std::unique_ptr<cubinet_ops, void (*)(cubinet_ops*)> owner(ops, cubinet_ops_close);
  cubinet::check(cubinet_start(cubinet_ops_set(ops), 0));

  void* context = nullptr;
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  driver("cuCtxSetCurrent", context);
  return run_both(ops) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gemm_example: %s\n", error.what());
  return 1;
}
