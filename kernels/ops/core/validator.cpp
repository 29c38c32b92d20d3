#include "ops/core/validator.hpp"

#include <cubinet.hpp>

#include <algorithm>
#include <array>

namespace cubinet::ops {
namespace {

using std::to_string;

constexpr auto kGemmTypes = [] {
  std::array<cubinet_type, std::size(kernels::kGemmFormats)> types{};
  std::ranges::transform(kernels::kGemmFormats, types.begin(), in_api, &kernels::GemmFormat::type);
  return types;
}();

std::string is(const char* name, int64_t value) { return name + (" is " + to_string(value)); }

}  // namespace

void Validator::refuse(const std::string& problem) const {
  throw Error(CUBINET_INVALID_ARGUMENT, operation_ + (": " + problem));
}

void Validator::refuse_type(const char* name, std::span<const cubinet_type> allowed) const {
  std::string names;
  for (const cubinet_type each : allowed) {
    names += (names.empty() ? "" : ", ") + std::string(name_of(static_cast<Element>(each)));
  }
  refuse(name + (" must be one of " + names));
}

const kernels::GemmFormat& Validator::format(cubinet_type given) const {
  return kernels::format_of(type("type", given, kGemmTypes));
}

void Validator::refuse_range(const char* name, int64_t value, int64_t least, int64_t most) const {
  refuse(is(name, value) + "; it must be from " + to_string(least) + " to " + to_string(most));
}

void Validator::refuse_remainder(const char* name, int64_t value, int64_t factor) const {
  refuse(is(name, value) + "; it must be a multiple of " + to_string(factor) + ". Pad it.");
}

void Validator::refuse_pointer(const char* name, const void* address, size_t alignment) const {
  if (address == nullptr) refuse(name + std::string(" must not be NULL"));
  refuse(name + (" must start at a multiple of " + to_string(alignment)) +
         " bytes. Copy it to an array of its own.");
}

const float* Validator::scales(const char* name, const float* given,
                               const kernels::Format& format) const {
  if (format.scaled()) return pointer(name, given, size_of(format.scale));
  if (given != nullptr) refuse("scales are only for FP8. Set `type`, or leave them out.");
  return nullptr;
}

void Validator::workspace(size_t size, size_t needed, const char* ask) const {
  if (size >= needed) return;
  refuse("the workspace has " + to_string(size) + " bytes, but needs " + to_string(needed) +
         ". Ask " + ask + '.');
}

void Validator::refuse_stride(const char* name, int64_t value) const {
  refuse(is(name, value) + "; a stride must be positive and below 2^40");
}

void Validator::refuse_row_stride(const char* name, int64_t value, int64_t packed) const {
  if (value < packed) refuse(is(name, value) + "; it must be at least " + to_string(packed));
  refuse(is(name, value) + "; it must be a multiple of 16 bytes, and below 2^40 bytes");
}

}  // namespace cubinet::ops
