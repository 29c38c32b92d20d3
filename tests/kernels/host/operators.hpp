// The operators on the stand-in driver, which follows no pointer.
#pragma once

#include <cubinet_ops.h>

#include <cmath>
#include <cstdlib>
#include <cubinet.hpp>
#include <random>

#include "support/stand_in.hpp"
#include "support/test.hpp"

namespace cubinet::test {

inline const stand_in::Config kB200{{{100, 148}}};

template <typename T = void>
T* somewhere(uintptr_t offset = 0) {
  return reinterpret_cast<T*>((uintptr_t{1} << 40) + offset);
}
// The offset of what is written, which lies beyond every input.
inline constexpr uintptr_t kFar = uintptr_t{1} << 60;

inline cubinet_gemm_args gemm_of(cubinet_type type, int64_t m, int64_t n, int64_t k,
                                 cubinet_layout layout = CUBINET_DENSE, int64_t groups = 0) {
  const float* scale = type == CUBINET_FP8 ? somewhere<float>() : nullptr;
  return {.size = sizeof(cubinet_gemm_args),
          .type = type,
          .layout = layout,
          .m = m,
          .n = n,
          .k = k,
          .a = somewhere(),
          .b = somewhere(),
          .d = somewhere(kFar),
          .a_scale = scale,
          .b_scale = scale,
          .groups = groups,
          .index = layout == CUBINET_DENSE ? nullptr : somewhere<int32_t>()};
}

inline cubinet_gemm_args random_gemm(std::mt19937& random) {
  const auto up_to = [&](double most) {
    return static_cast<int64_t>(std::pow(most, std::uniform_real_distribution<>()(random)));
  };
  const auto type = static_cast<cubinet_type>(CUBINET_BF16 + random() % 3);
  const auto layout = static_cast<cubinet_layout>(random() % 4);
  const int64_t m = up_to(1e5);
  const int64_t n = 8 * up_to(1e4);
  const int64_t k = 16 * up_to(4e3);
  return gemm_of(type, m, n, k, layout, layout == CUBINET_DENSE ? 0 : up_to(600));
}

inline cubinet_moe_args layer_of(cubinet_type type, int64_t tokens) {
  const float* scale = type == CUBINET_FP8 ? somewhere<float>() : nullptr;
  cubinet_moe_args args{.size = sizeof args,
                        .type = type,
                        .tokens = tokens,
                        .hidden = 7168,
                        .intermediate = 2048,
                        .experts = 256,
                        .top_k = 8,
                        .x = somewhere(),
                        .ids = somewhere(),
                        .weights = somewhere(),
                        .gate_up = somewhere(),
                        .down = somewhere(),
                        .gate_up_scale = scale,
                        .down_scale = scale,
                        .out = somewhere(),
                        .workspace = somewhere(kFar),
                        .group_size = type == CUBINET_INT4 ? 128 : 0};
  check(cubinet_moe_workspace(&args, &args.workspace_size));
  return args;
}

inline cubinet_pack_args packing_of(cubinet_type type) {
  cubinet_pack_args args{.size = sizeof args,
                         .type = type,
                         .experts = 4,
                         .n = 5760,
                         .k = 2880,
                         .group_size = 32,
                         .values = somewhere(),
                         .scales = somewhere(),
                         .packed = somewhere()};
  check(cubinet_moe_packed_size(&args, &args.packed_size));
  return args;
}

inline std::string implementation(const cubinet_plan& plan) {
  return Kernel(plan.kernel).info().implementation;
}

class Operators {
 public:
  explicit Operators(const std::string& archive = "kernels", const stand_in::Config& machine = {},
                     uint32_t flags = 0) {
    stand_in::control().reset(machine);
    const char* build = std::getenv("CUBINET_BUILD_DIR");
    const std::string path = (build == nullptr ? "build" : build) + ('/' + archive + ".cubinet");
    const char* paths[] = {path.c_str()};
    const cubinet_options options{
        .size = sizeof options,
        .paths = paths,
        .path_count = 1,
        .flags = flags,
        .warn = [](void* text,
                   const char* message) { (*static_cast<std::string*>(text) += message) += '\n'; },
        .warn_user = &warnings};
    check(cubinet_ops_open(&options, &handle));
  }
  Operators(const Operators&) = delete;
  ~Operators() { cubinet_ops_close(handle); }

  template <typename Args>
  std::vector<stand_in::Launch> run(cubinet_status (*function)(cubinet_ops*, const cubinet_queue*,
                                                               const Args*),
                                    Args args) {
    args.size = sizeof args;
    check(function(handle, &queue, &args));
    return stand_in::control().take_launches();
  }

  cubinet_plan plan(const cubinet_gemm_args& args) {
    auto plan = defaults<cubinet_plan>();
    check(cubinet_gemm_plan(handle, &queue, &args, &plan));
    return plan;
  }

  // Gets the check at start-up out of the way, and gives its launches.
  std::vector<stand_in::Launch> start() {
    return run(cubinet_gemm, gemm_of(CUBINET_BF16, 0, 0, 8));
  }

  std::string warnings;
  cubinet_ops* handle = nullptr;
  cubinet_queue queue = defaults<cubinet_queue>();
};

}  // namespace cubinet::test
