#include "ops/toolbox.hpp"

#include <algorithm>

#include "ops/rules.hpp"

namespace cubinet::ops {
namespace {

using kernels::Element;

constexpr size_t kRememberedPlans = 1 << 16;

const char* kernel_for(const Shape& shape) {
  const bool fp8 = shape.type == Element::fp8;
  if (shape.layout == kernels::Layout::dense) return fp8 ? "gemm_fp8" : "gemm";
  return fp8 ? "grouped_gemm_fp8" : "grouped_gemm";
}

bool serves(const cubinet_kernel_info& info, Element type) {
  return std::none_of(info.params, info.params + info.param_count, [&](const cubinet_param& param) {
    return std::string_view(param.name) == "type" && std::string_view(param.value) != name_of(type);
  });
}

Tiling tiling_of(const Kernel& kernel) {
  const auto constant = [&](const char* name) { return static_cast<int>(kernel.constant(name)); };
  const bool hopper = std::string_view(kernel.info().implementation) == "hopper";
  return {kernel.handle(),
          hopper,
          constant("rows"),
          constant("columns"),
          constant("threads"),
          constant("blocks"),
          hopper ? constant("max_split") : 1};
}

// Two threads may both make a value; the first to finish sets it.
template <typename Map, typename Make>
const typename Map::mapped_type& remembered(std::mutex& mutex, Map& map,
                                            const typename Map::key_type& key, const Make& make) {
  std::unique_lock lock(mutex);
  if (const auto found = map.find(key); found != map.end()) return found->second;
  lock.unlock();
  auto value = make();
  lock.lock();
  return map.try_emplace(key, std::move(value)).first->second;
}

}  // namespace

Toolbox::Toolbox(const Set& set, int device) : set_(set), device_(device), card_(device) {}

Kernel Toolbox::kernel(const char* name, Element type) {
  return remembered(mutex_, kernels_, {name, type}, [&] {
    return type == Element{} ? set_.find(device_, name)
                             : set_.find(device_, name, {{"type", name_of(type)}});
  });
}

const std::vector<Tiling>& Toolbox::tilings(const Shape& shape) {
  return remembered(mutex_, tilings_, {kernel_for(shape), shape.type}, [&] {
    std::vector<Tiling> tilings;
    for (const Kernel& kernel : set_.list(device_, kernel_for(shape))) {
      if (serves(kernel.info(), shape.type)) tilings.push_back(tiling_of(kernel));
    }
    return tilings;
  });
}

std::vector<Plan> Toolbox::plans(const Shape& shape) {
  std::vector<Plan> plans = rank_plans(shape, tilings(shape));
  if (plans.empty()) {
    throw Error(CUBINET_NO_KERNEL, std::string("the archives hold no usable ") +
                                       (shape.portable_only ? "portable " : "") +
                                       name_of(shape.type) + " variant of '" + kernel_for(shape) +
                                       "'. Use an archive with all of its variants.");
  }
  return plans;
}

Plan Toolbox::best_plan(const Shape& shape) {
  std::unique_lock lock(mutex_);
  if (const auto found = best_.find(shape); found != best_.end()) return found->second;
  lock.unlock();
  const std::vector<Plan> ranked = plans(shape);
  for (const Plan& plan : ranked) {
    const cubinet_status status = cubinet_function(plan.tiling.kernel, nullptr);
    if (status == CUBINET_NO_KERNEL) continue;
    check(status);
    lock.lock();
    if (best_.size() == kRememberedPlans) best_.clear();
    return best_[shape] = plan;
  }
  throw Error(CUBINET_NO_KERNEL, cubinet_last_error());
}

}  // namespace cubinet::ops
