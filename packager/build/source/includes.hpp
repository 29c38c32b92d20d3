#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

struct Include {
  std::string name;
  bool quoted = false;
  bool next = false;  // #include_next
  bool operator==(const Include&) const = default;
};

// Every file that the text names in #include or __has_include, whatever #if surrounds it.
std::vector<Include> scan_includes(std::string_view text);

// The text without a byte-order mark and with LF line ends, as git may or may not check it out.
std::string normalised(std::string text);

}  // namespace cubinet
