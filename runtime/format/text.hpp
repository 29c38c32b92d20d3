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

// Text that a terminal shows and does not obey, for names come from archives that anyone may have
// made. Control characters, other than those in `kept`, and bytes that are not UTF-8 become \xNN.
inline std::string printable(std::string_view text, std::string_view kept = "\n\t") {
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    const auto byte = [&](size_t i) -> unsigned {
      return at + i < text.size() ? static_cast<unsigned char>(text[at + i]) : 0;
    };
    const unsigned first = byte(0);
    const size_t size = first < 0xc2 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    bool plain = size == 1 ? (first >= ' ' && first < 0x7f) || kept.find(text[at]) != kept.npos
                           : first < 0xf5 && (first != 0xc2 || byte(1) >= 0xa0);
    for (size_t i = 1; i < size; ++i) plain &= (byte(i) & 0xc0) == 0x80;
    if (plain) {
      shown += text.substr(at, size);
    } else {
      constexpr std::string_view kDigits = "0123456789abcdef";
      shown += {'\\', 'x', kDigits[first >> 4], kDigits[first & 15]};
    }
    at += plain ? size : 1;
  }
  return shown;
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
