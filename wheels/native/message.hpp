// Builds the text of an error from its parts.
#pragma once

#include <cubinet.hpp>

#include <concepts>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

namespace cubinet::native {

inline void append(std::string& text, std::string_view part) { text += part; }

inline void append(std::string& text, std::integral auto number) { text += std::to_string(number); }

inline void append(std::string& text, std::floating_point auto number) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%g", double{number});
  text += digits;
}

inline void append(std::string& text, std::span<const int64_t> shape) {
  text += '[';
  for (size_t i = 0; i < shape.size(); ++i) text += (i == 0 ? "" : ", ") + std::to_string(shape[i]);
  text += ']';
}

template <typename... Parts>
std::string message(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

// Python sees a ValueError.
template <typename... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... parts) {
  throw Error(CUBINET_INVALID_ARGUMENT, message(parts...));
}

}  // namespace cubinet::native
