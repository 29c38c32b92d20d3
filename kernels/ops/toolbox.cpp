#include "ops/toolbox.hpp"

#include <algorithm>

#include "ops/rules.hpp"
#include "ops/variants.hpp"

namespace cubinet::ops {
namespace {

using kernels::Element;

constexpr size_t kRememberedPlans = 1 << 16;

bool found(cubinet_status status) {
  if (status == CUBINET_NO_KERNEL) return false;
  check(status);
  return true;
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

bool loads(const Tiling& tiling) { return found(cubinet_function(tiling.kernel, nullptr)); }

Toolbox::Toolbox(const Set& set, int device) : set_(set), device_(device), card_(device) {}

void Toolbox::warn(const std::string& message) const {
  check(cubinet_warn(set_.handle(), message.c_str()));
}

Kernel Toolbox::kernel(const char* name, Element type) {
  return remembered(mutex_, kernels_, {name, type}, [&] {
    return type == Element{} ? set_.find(device_, name)
                             : set_.find(device_, name, {{"type", name_of(type)}});
  });
}

bool Toolbox::has(const char* name) const {
  cubinet_kernel* const* variants = nullptr;
  size_t count = 0;
  return found(cubinet_list(set_.handle(), device_, name, &variants, &count));
}

const std::vector<Tiling>& Toolbox::tilings(const Shape& shape) {
  return remembered(mutex_, tilings_, {kernel_for(shape), shape.type, shape.portable_only},
                    [&] { return read_tilings(set_, device_, shape); });
}

bool Toolbox::can_use_workspace(const Shape& shape) {
  return std::ranges::any_of(tilings(shape),
                             [&](const Tiling& tiling) { return needs_workspace(shape, tiling); });
}

std::vector<Plan> Toolbox::plans(const Shape& shape) {
  if (!shape.has_workspace && can_use_workspace(shape)) {
    warn(
        "a grouped GEMM was given no workspace, so only the slow portable kernels can run it. "
        "Ask cubinet_gemm_workspace, and set `workspace`.");
  }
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
    if (!loads(plan.tiling)) continue;
    lock.lock();
    if (best_.size() == kRememberedPlans) best_.clear();
    return best_[shape] = plan;
  }
  throw Error(CUBINET_NO_KERNEL, cubinet_last_error());
}

}  // namespace cubinet::ops
