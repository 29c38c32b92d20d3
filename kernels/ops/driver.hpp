// Calls the driver that the runtime has opened.
#pragma once

#include <cubinet.hpp>

namespace cubinet::ops::driver {

template <typename Function>
Function symbol(const char* name) {
  void* address = nullptr;
  check(cubinet_driver_symbol(name, &address));
  return reinterpret_cast<Function>(address);
}

inline void expect_success(int result, const char* name) {
  if (result == 0) return;
  throw Error(CUBINET_DRIVER, name + (" failed with CUDA error " + std::to_string(result)));
}

// The arguments must have the function's own types.
template <typename... Arguments>
void call(const char* name, Arguments... arguments) {
  expect_success(symbol<int (*)(Arguments...)>(name)(arguments...), name);
}

}  // namespace cubinet::ops::driver
