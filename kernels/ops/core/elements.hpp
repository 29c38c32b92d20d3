// The names and sizes of the element types, and the limits on how many an operator takes.
#pragma once

#include <cubinet_ops.h>

#include <cstdint>
#include <limits>

#include "abi/element.hpp"

namespace cubinet::ops {

using kernels::Element;

struct ElementInfo {
  cubinet_type in_api;
  Element element;
  const char* name;  // in messages, and as the manifest's `type`
  int size;          // 4-bit elements come two to a byte
};

inline constexpr ElementInfo kElements[] = {
    {CUBINET_BF16, Element::bf16, "bf16", 2},    {CUBINET_FP16, Element::fp16, "fp16", 2},
    {CUBINET_FP8, Element::fp8, "fp8", 1},       {CUBINET_FP32, Element::fp32, "fp32", 4},
    {CUBINET_INT32, Element::int32, "int32", 4}, {CUBINET_INT64, Element::int64, "int64", 8},
    {CUBINET_MXFP4, Element::mxfp4, "mxfp4", 1}, {CUBINET_INT4, Element::grouped_int4, "int4", 1},
    {CUBINET_UE8M0, Element::ue8m0, "ue8m0", 1}, {CUBINET_NVFP4, Element::nvfp4, "nvfp4", 1},
    {CUBINET_MXFP8, Element::mxfp8, "mxfp8", 1},
};

// A cast converts between the two enums, and either gives the row.
static_assert([] {
  int number = 1;
  for (const ElementInfo& row : kElements) {
    if (row.in_api != number || row.element != Element{number}) return false;
    ++number;
  }
  return true;
}());

constexpr const ElementInfo& info_of(Element type) { return kElements[static_cast<int>(type) - 1]; }
constexpr int size_of(Element type) { return info_of(type).size; }
constexpr const char* name_of(Element type) { return info_of(type).name; }
constexpr cubinet_type in_api(Element type) { return info_of(type).in_api; }

// Rows, columns and tiles are 32-bit on the device. This leaves room to round them up.
inline constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max() - (1 << 20);

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

}  // namespace cubinet::ops
