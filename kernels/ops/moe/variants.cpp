#include "ops/moe/variants.hpp"

namespace cubinet::ops {
namespace {

bool serves_layer(const cubinet_kernel_info& info, std::string_view format) {
  return std::any_of(info.params, info.params + info.param_count, [&](const cubinet_param& param) {
    return std::string_view(param.name) == "format" && param.value == format;
  });
}

SortedVariant sorted_variant(const Kernel& kernel) {
  const auto constant = [&](const char* name) { return static_cast<int>(kernel.constant(name)); };
  return {kernel, constant("tokens"), constant("threads"), constant("blocks")};
}

ExpertVariants read_variants(const Queue& queue, kernels::ExpertFormat format) {
  ExpertVariants variants;
  if (!queue.device().has(kExpertsKernel)) return variants;
  std::optional<Kernel> gate_up;
  std::optional<Kernel> down;
  for (const Kernel& kernel : queue.device().list(kExpertsKernel)) {
    const cubinet_kernel_info info = kernel.info();
    if (!serves_layer(info, traits_of(format).name)) continue;
    const std::string_view implementation = info.implementation;
    if (implementation == "hopper") variants.hopper.push_back(sorted_variant(kernel));
    if (implementation == "hopper_few_gate_up") gate_up = kernel;
    if (implementation == "hopper_few_down") down = kernel;
    if (implementation == "portable") variants.portable = sorted_variant(kernel);
  }
  std::ranges::sort(variants.hopper, {}, &SortedVariant::tokens);
  if (gate_up && down && loads(*gate_up) && loads(*down)) {
    int cluster = kernels::kFewSplit;
    while (!queue.fits_cluster(*down, 32 * kernels::kFewWarps, cluster)) cluster /= 2;
    variants.few_tokens = {*gate_up, *down, cluster};
  }
  return variants;
}

}  // namespace

const ExpertVariants& ExpertCatalog::variants(const Queue& queue, kernels::ExpertFormat format) {
  return variants_.get(format, [&] { return read_variants(queue, format); });
}

}  // namespace cubinet::ops
