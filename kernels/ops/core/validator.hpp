// Checks one operator's arguments. Each error names the operator, the argument, its value and the
// rule. A check returns the value to use, with any default filled in.
#pragma once

#include <initializer_list>
#include <span>
#include <string>

#include "abi/format.hpp"
#include "ops/core/elements.hpp"

namespace cubinet::ops {

// TMA and vector loads need every row of an array to start at a multiple of this many bytes.
inline constexpr int kRowAlignment = 16;

// A row of this format keeps that alignment if its length is a multiple of this.
constexpr int row_multiple(const kernels::Format& format) { return format.elements(kRowAlignment); }

// Every call passes some thirty checks, so they are inline. Only the refusals are not.
class Validator {
 public:
  explicit constexpr Validator(const char* operation) : operation_(operation) {}

  [[noreturn]] void refuse(const std::string& problem) const;

  // The first of `allowed` is the default.
  Element type(const char* name, cubinet_type given, std::span<const cubinet_type> allowed) const {
    if (given == CUBINET_DEFAULT_TYPE) return static_cast<Element>(allowed.front());
    for (const cubinet_type each : allowed) {
      if (each == given) return static_cast<Element>(given);
    }
    refuse_type(name, allowed);
  }
  Element type(const char* name, cubinet_type given,
               std::initializer_list<cubinet_type> allowed) const {
    return type(name, given, std::span(allowed));
  }
  // The formats that the `type` of a GEMM or a layer stands for.
  const kernels::GemmFormat& format(cubinet_type given) const;

  int32_t within(const char* name, int64_t value, int64_t least, int64_t most = kMaxExtent) const {
    if (value < least || value > most) refuse_range(name, value, least, most);
    return static_cast<int32_t>(value);
  }
  int32_t multiple(const char* name, int64_t value, int64_t factor, int64_t least = 0) const {
    if (value % factor != 0) refuse_remainder(name, value, factor);
    return within(name, value, least);
  }

  // `alignment` is a power of 2.
  template <typename T>
  T* pointer(const char* name, T* address, size_t alignment) const {
    if (address == nullptr || (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) != 0) {
      refuse_pointer(name, address, alignment);
    }
    return address;
  }

  // An operand has scales if its format does, and otherwise must have none.
  const float* scales(const char* name, const float* given, const kernels::Format& format) const;
  // `ask` names the function that gives the size.
  void workspace(size_t size, size_t needed, const char* ask) const;

  // The stride of rows that must be aligned.
  int64_t row_stride(const char* name, int64_t given, int64_t packed,
                     const kernels::Format& format) const {
    const int64_t value = stride(name, given, packed);
    if (value < packed || format.bytes(value) > kMaxStrideBytes ||
        value * format.bits % (8 * kRowAlignment) != 0) {
      refuse_row_stride(name, value, packed);
    }
    return value;
  }
  // A stride with no such rule.
  int64_t stride(const char* name, int64_t given, int64_t packed) const {
    if (given < 0 || given > kMaxStrideBytes) refuse_stride(name, given);
    return given == 0 ? packed : given;
  }

 private:
  static constexpr int64_t kMaxStrideBytes = (int64_t{1} << 40) - 1;  // TMA's limit

  [[noreturn]] void refuse_type(const char* name, std::span<const cubinet_type> allowed) const;
  [[noreturn]] void refuse_range(const char* name, int64_t value, int64_t least,
                                 int64_t most) const;
  [[noreturn]] void refuse_remainder(const char* name, int64_t value, int64_t factor) const;
  [[noreturn]] void refuse_pointer(const char* name, const void* address, size_t alignment) const;
  [[noreturn]] void refuse_stride(const char* name, int64_t value) const;
  [[noreturn]] void refuse_row_stride(const char* name, int64_t value, int64_t packed) const;

  const char* operation_;
};

}  // namespace cubinet::ops
