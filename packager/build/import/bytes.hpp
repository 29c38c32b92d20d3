#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "common/system/failure.hpp"

namespace cubinet {

// The bytes of a file from anywhere. Reading past their end throws "not a whole <noun>".
struct CheckedBytes {
  std::string_view all;
  const char* noun;

  [[noreturn]] void malformed() const { stop("not a whole {}", noun); }

  CheckedBytes part(uint64_t offset, uint64_t size) const {
    if (offset > all.size() || size > all.size() - offset) malformed();
    return {all.substr(offset, size), noun};
  }

  template <typename T>
  T at(uint64_t offset) const {
    T value;
    std::memcpy(&value, part(offset, sizeof value).all.data(), sizeof value);
    return value;
  }
};

}  // namespace cubinet
