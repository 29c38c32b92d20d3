#include "ops/api/handle.hpp"

#include <cstdlib>

#include "ops/api/lock.hpp"

using namespace cubinet;

namespace {

cubinet_options with_own_lock(cubinet_options options) {
  if (options.name != nullptr || options.lock != nullptr) {
    throw Error(CUBINET_INVALID_ARGUMENT,
                "the operators have a name and lock of their own; leave those options NULL");
  }
  options.lock = ops::kLock;
  if (options.required == nullptr) {
    options.required = &ops::kLock;  // any address: an empty list, not the default one
    options.required_count = 0;
  }
  return options;
}

bool portable_by_environment() {
  const char* set = secure_getenv("CUBINET_PORTABLE");
  const std::string value = set == nullptr ? "" : set;
  if (value.empty() || value == "0") return false;
  if (value == "1") return true;
  throw Error(CUBINET_INVALID_ARGUMENT, "CUBINET_PORTABLE is '" + value + "'; set it to 1 or 0");
}

}  // namespace

cubinet_ops::cubinet_ops(const cubinet_options& options)
    : set_(with_own_lock(options)), portable_(portable_by_environment()) {}

cubinet_ops::Call cubinet_ops::begin(const cubinet_queue& options) {
  DeviceState& state = *devices_.get(options.device, [&] {
    set_.start(options.device);
    auto made = std::make_unique<DeviceState>(set_, options.device);
    if (portable_) made->device.keep_to_portable();
    return made;
  });
  const ops::Queue queue(state.device, options);
  if (!queue.portable_only()) state.selfcheck_once();
  return {queue, state.planner, state.experts};
}

// In strict mode the warning throws, and so fails this call and all later ones.
void cubinet_ops::DeviceState::selfcheck_once() {
  if (checked) return;
  const std::lock_guard lock(mutex);
  if (!result) result = ops::selfcheck(device, planner);
  if (!result->warning.empty()) device.warn(result->warning);
  if (!result->trusted) device.keep_to_portable();
  checked = true;
}
