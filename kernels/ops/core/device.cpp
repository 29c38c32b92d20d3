#include "ops/core/device.hpp"

#include "ops/core/elements.hpp"

namespace cubinet::ops {
namespace {

bool found(cubinet_status status) {
  if (status == CUBINET_NO_KERNEL) return false;
  check(status);
  return true;
}

}  // namespace

Device::Device(const Set& set, int ordinal) : set_(set), ordinal_(ordinal) {
  driver_.device_get(&handle_, ordinal);
  driver_.device_attribute(&sms_, DeviceAttribute::multiprocessor_count, handle_);
  driver_.device_attribute(&generation_, DeviceAttribute::capability_major, handle_);
}

Device::~Device() {
  if (primary_ != nullptr) driver_.primary_context_release.unchecked(handle_);
}

void Device::warn(const std::string& message) const {
  check(cubinet_warn(set_.handle(), message.c_str()));
}

bool Device::has(const char* name) const {
  cubinet_kernel* const* variants = nullptr;
  size_t count = 0;
  return found(cubinet_list(set_.handle(), ordinal_, name, &variants, &count));
}

Kernel Device::kernel(const char* name, kernels::Element type) {
  return kernels_.get({name, type}, [&] {
    return type == kernels::Element{} ? set_.find(ordinal_, name)
                                      : set_.find(ordinal_, name, {{"type", name_of(type)}});
  });
}

Kernel Device::kernel(const char* name, const char* parameter, const char* value) const {
  return set_.find(ordinal_, name, {{parameter, value}});
}

Device::ContextGuard::ContextGuard(Device& device) : driver_(device.driver_) {
  int current = -1;
  if (driver_.context_device.unchecked(&current) == 0 && current == device.handle_) return;
  std::call_once(device.retained_,
                 [&] { driver_.primary_context_retain(&device.primary_, device.handle_); });
  driver_.context_push(device.primary_);
  pushed_ = true;
}

Device::ContextGuard::~ContextGuard() {
  ContextHandle popped = nullptr;
  if (pushed_) driver_.context_pop.unchecked(&popped);
}

bool loads(const Kernel& kernel) { return found(cubinet_function(kernel.handle(), nullptr)); }

}  // namespace cubinet::ops
