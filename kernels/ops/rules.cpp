#include "ops/rules.hpp"

#include <cubinet.hpp>

#include <algorithm>

namespace cubinet::ops {
namespace {

using kernels::Element;
using std::to_string;

static_assert(Element{CUBINET_BF16} == Element::bf16 && Element{CUBINET_FP16} == Element::fp16 &&
              Element{CUBINET_FP8} == Element::fp8 && Element{CUBINET_FP32} == Element::fp32 &&
              Element{CUBINET_INT32} == Element::int32 && Element{CUBINET_INT64} == Element::int64);

struct Traits {
  const char* name;
  int size;
};
constexpr Traits kTraits[] = {{"bf16", 2}, {"fp16", 2},  {"fp8", 1},
                              {"fp32", 4}, {"int32", 4}, {"int64", 8}};

// TMA's limit.
constexpr int64_t kMaxStrideBytes = (int64_t{1} << 40) - 1;

std::string is(const char* name, int64_t value) { return name + (" is " + to_string(value)); }

}  // namespace

int size_of(Element type) { return kTraits[static_cast<int>(type) - 1].size; }
const char* name_of(Element type) { return kTraits[static_cast<int>(type) - 1].name; }

void Rules::refuse(const std::string& problem) const {
  throw Error(CUBINET_INVALID_ARGUMENT, operation_ + (": " + problem));
}

Element Rules::type(const char* name, cubinet_type given,
                    std::initializer_list<cubinet_type> allowed) const {
  if (given == CUBINET_DEFAULT_TYPE) return static_cast<Element>(*allowed.begin());
  if (std::find(allowed.begin(), allowed.end(), given) != allowed.end()) {
    return static_cast<Element>(given);
  }
  std::string names;
  for (const cubinet_type each : allowed) {
    names += (names.empty() ? "" : ", ") + std::string(name_of(static_cast<Element>(each)));
  }
  refuse(name + (" must be one of " + names));
}

int32_t Rules::within(const char* name, int64_t value, int64_t least, int64_t most) const {
  if (value < least || value > most) {
    refuse(is(name, value) + "; it must be from " + to_string(least) + " to " + to_string(most));
  }
  return static_cast<int32_t>(value);
}

int32_t Rules::multiple(const char* name, int64_t value, int64_t factor, int64_t least) const {
  if (value % factor != 0) {
    refuse(is(name, value) + "; it must be a multiple of " + to_string(factor) + ". Pad it.");
  }
  return within(name, value, least);
}

void Rules::check_pointer(const char* name, const void* address, size_t alignment) const {
  if (address == nullptr) refuse(name + std::string(" must not be NULL"));
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) {
    refuse(name + (" must start at a multiple of " + to_string(alignment)) +
           " bytes. Copy it to an array of its own.");
  }
}

void Rules::no_scales(const float* first, const float* second) const {
  if (first != nullptr || second != nullptr)
    refuse("scales are only for FP8. Set `type`, or leave them out.");
}

int64_t Rules::stride(const char* name, int64_t given, int64_t packed) const {
  if (given < 0 || given > kMaxStrideBytes) {
    refuse(is(name, given) + "; a stride must be positive and below 2^40");
  }
  return given == 0 ? packed : given;
}

int64_t Rules::row_stride(const char* name, int64_t given, int64_t packed, int element_size) const {
  const int64_t value = stride(name, given, packed);
  if (value < packed) refuse(is(name, value) + "; it must be at least " + to_string(packed));
  if (value > kMaxStrideBytes / element_size || value * element_size % 16 != 0) {
    refuse(is(name, value) + "; it must be a multiple of 16 bytes, and below 2^40 bytes");
  }
  return value;
}

}  // namespace cubinet::ops
