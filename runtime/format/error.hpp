#pragma once

#include <cubinet.hpp>

#include <sstream>
#include <string>

namespace cubinet {

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

// Error is the loader's only exception type. It becomes a status and a message at the C boundary.
template <typename... Parts>
[[noreturn]] void fail(cubinet_status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

}  // namespace cubinet
