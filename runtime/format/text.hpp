#pragma once

#include <string_view>

namespace cubinet {

// Some editors start a UTF-8 file with a byte-order mark.
constexpr std::string_view without_mark(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace cubinet
