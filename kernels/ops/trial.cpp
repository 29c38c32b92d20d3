#include "ops/trial.hpp"

#include <optional>
#include <random>

#include "ops/adapter.hpp"
#include "ops/gemm.hpp"
#include "ops/gemm_arguments.hpp"
#include "ops/launcher.hpp"
#include "ops/sandbox.hpp"
#include "ops/variants.hpp"

namespace cubinet::ops {
namespace {

// No size fills its tiles. Two SMs do all the work, so each goes through many tiles and groups.
constexpr int kM = 330;
constexpr int kN = 304;
constexpr int kK = 400;
constexpr int kGroups = 3;
constexpr int kSms = 2;
constexpr size_t kMemory = 8 << 20;

// The data are small integers and the scales powers of two, so every sum is exact in any order.
template <typename T>
std::vector<T> drawn(size_t count, std::array<T, 3> choices, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = choices[random() % choices.size()];
  return values;
}

// An activation may round differently.
bool close(uint16_t first, uint16_t second) {
  const auto rank = [](int bits) { return bits < 0x8000 ? bits : 0x8000 - bits; };
  return std::abs(rank(first) - rank(second)) <= 2;
}

std::vector<cubinet_gemm_args> problems() {
  std::vector<cubinet_gemm_args> all;
  for (const cubinet_type type : {CUBINET_BF16, CUBINET_FP16, CUBINET_FP8}) {
    cubinet_gemm_args args{.type = type, .m = kM, .n = kN, .k = kK};
    all.push_back(args);
    args.layout = CUBINET_OFFSETS;
    args.groups = kGroups;
    all.push_back(args);
    args.epilogue = type == CUBINET_FP8 ? CUBINET_DGLU : CUBINET_SWIGLU;
    all.push_back(args);
  }
  return all;
}

// Those of the adapter, then the best portable one, as far as the archives have them.
std::vector<Plan> plans_for(Toolbox& toolbox, const cubinet_gemm_args& args) {
  Shape shape = shape_of(args);
  shape.sms = kSms;
  shape.capped = shape.has_workspace = true;
  std::vector<Plan> plans;
  if (!toolbox.has(kernel_for(shape))) return plans;
  for (const Plan& plan : rank_plans(shape, toolbox.tilings(shape))) {
    if (plan.tiling.family == Family::adapter) plans.push_back(plan);
    if (plan.tiling.family != Family::portable || !loads(plan.tiling)) continue;
    plans.push_back(plan);
    break;
  }
  return plans;
}

std::string describe(const Tiling& tiling, const cubinet_gemm_args& args) {
  return std::string("the Blackwell kernel '") + Kernel(tiling.kernel).info().name + "' (" +
         name_of(shape_of(args).type) + ", " + std::to_string(tiling.rows) + "x" +
         std::to_string(tiling.columns) + ")";
}

class Trial {
 public:
  explicit Trial(Toolbox& toolbox) : toolbox_(toolbox), sandbox_(toolbox.card(), kMemory) {}

  // What is wrong with the first variant that fails, if any does. `plans` end with a portable one.
  std::optional<std::string> find_fault(cubinet_gemm_args args, const std::vector<Plan>& plans) {
    give_arrays(args);
    const std::vector<uint16_t> expected = run(args, plans.back());
    for (const Plan& plan : plans) {
      if (plan.tiling.family != Family::adapter) break;
      try {
        if (std::ranges::equal(run(args, plan), expected, close)) continue;
        return describe(plan.tiling, args) + " gave wrong results at start-up";
      } catch (const Error& error) {
        sandbox_.await();  // throws if the context is lost
        return describe(plan.tiling, args) + " did not run at start-up (" + error.what() + ")";
      }
    }
    return std::nullopt;
  }

 private:
  void give_arrays(cubinet_gemm_args& args) const {
    const uint16_t* wide = args.type == CUBINET_FP16 ? fp16_ : bf16_;
    // Each array is a different stretch of one pool.
    const auto* pool = args.type == CUBINET_FP8 ? fp8_ : reinterpret_cast<const uint8_t*>(wide);
    args.a = pool + 16;
    args.b = pool;
    args.bias = wide + 64;
    args.d = d_;
    if (args.type == CUBINET_FP8) {
      args.a_scale = scales_;
      args.b_scale = scales_ + 1;
    }
    if (args.layout == CUBINET_DENSE) return;
    args.index = offsets_;
    args.saved = wide + 128;
    args.workspace = workspace_;
    args.workspace_size = adapter_workspace(kGroups);
  }

  std::vector<uint16_t> run(const cubinet_gemm_args& args, const Plan& plan) {
    std::vector<uint16_t> d = poison();
    sandbox_.write(d_, std::as_bytes(std::span(d)));
    gemm_by(plan, {toolbox_, {.stream = sandbox_.stream(), .max_sms = kSms}}, args);
    sandbox_.read(d_, std::as_writable_bytes(std::span(d)));
    return d;
  }

  static std::vector<uint16_t> poison() { return std::vector<uint16_t>(kM * 2 * kN, 0x7fff); }

  static constexpr size_t kPool = kGroups * kN * kK;

  Toolbox& toolbox_;
  Sandbox sandbox_;
  // 0, 1 and -1.
  const uint16_t* bf16_ = sandbox_.upload(drawn<uint16_t>(kPool, {0, 0x3f80, 0xbf80}, 1));
  const uint16_t* fp16_ = sandbox_.upload(drawn<uint16_t>(kPool, {0, 0x3c00, 0xbc00}, 2));
  const uint8_t* fp8_ = sandbox_.upload(drawn<uint8_t>(kPool, {0, 0x38, 0xb8}, 3));
  const float* scales_ =
      sandbox_.upload(drawn<float>(kM * ceil_div(kK, kernels::kScaleBlock), {0.5, 1, 2}, 4));
  const int32_t* offsets_ = sandbox_.upload(std::vector<int32_t>{37, 37, kM - 9});
  char* workspace_ = sandbox_.upload(std::vector<char>(adapter_workspace(kGroups)));
  uint16_t* d_ = sandbox_.upload(poison());
};

Verdict try_all(Toolbox& toolbox) {
  Verdict verdict;
  std::optional<Trial> trial;
  for (const cubinet_gemm_args& args : problems()) {
    const std::vector<Plan> plans = plans_for(toolbox, args);
    if (plans.empty() || plans.front().tiling.family != Family::adapter) continue;
    if (plans.back().tiling.family != Family::portable) {
      verdict.warning =
          "some Blackwell kernels run unchecked, as the archives lack the portable ones "
          "to compare them with. Keep those when you filter an archive.";
      continue;
    }
    if (!trial) trial.emplace(toolbox);
    if (const auto fault = trial->find_fault(args, plans)) {
      return {false, *fault +
                         ", so this GPU keeps to the slower portable kernels. Please report this, "
                         "with the GPU and driver."};
    }
  }
  return verdict;
}

}  // namespace

Verdict try_adapter(Toolbox& toolbox) {
  const int generation = toolbox.card().generation();
  if (std::ranges::count(launchers(), generation, &Launcher::generation) == 0) return {};
  try {
    return try_all(toolbox);
  } catch (const Error& error) {
    throw Error(error.status(), std::string("checking the Blackwell kernels: ") + error.what() +
                                    "\nSet CUBINET_PORTABLE=1 to run without them.");
  }
}

}  // namespace cubinet::ops
