// Checks an operator's arguments. Each error names the argument, its value and the rule.
#pragma once

#include <cubinet_ops.h>

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>

#include "abi/element.hpp"

namespace cubinet::ops {

// Rows, columns and tiles are 32-bit on the device. This leaves room to round them up.
inline constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max() - (1 << 20);
inline constexpr int64_t kMaxTopK = 32;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

int size_of(kernels::Element type);
const char* name_of(kernels::Element type);

class Rules {
 public:
  explicit Rules(const char* operation) : operation_(operation) {}

  [[noreturn]] void refuse(const std::string& problem) const;

  // The first of `allowed` is the default.
  kernels::Element type(const char* name, cubinet_type given,
                        std::initializer_list<cubinet_type> allowed) const;
  int32_t within(const char* name, int64_t value, int64_t least, int64_t most = kMaxExtent) const;
  int32_t multiple(const char* name, int64_t value, int64_t factor, int64_t least = 0) const;

  template <typename T>
  T* pointer(const char* name, T* address, size_t alignment) const {
    check_pointer(name, address, alignment);
    return address;
  }

  void no_scales(const float* first, const float* second) const;

  // The stride of rows that must start at multiples of 16 bytes.
  int64_t row_stride(const char* name, int64_t given, int64_t packed, int element_size) const;
  // A stride with no such rule.
  int64_t stride(const char* name, int64_t given, int64_t packed) const;

 private:
  void check_pointer(const char* name, const void* address, size_t alignment) const;

  const char* operation_;
};

}  // namespace cubinet::ops
