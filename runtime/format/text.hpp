#pragma once

#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

// Some editors start a UTF-8 file with a byte-order mark.
constexpr std::string_view without_mark(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

// The entries of a variable such as PATH, whose value may be null.
inline std::vector<std::string> paths_in(const char* value) {
  std::istringstream parts(value == nullptr ? "" : value);
  std::vector<std::string> paths;
  for (std::string part; std::getline(parts, part, ':');) {
    if (!part.empty()) paths.push_back(part);
  }
  return paths;
}

}  // namespace cubinet
