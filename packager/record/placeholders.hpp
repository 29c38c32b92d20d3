// Takes the path of the caches out of recorded files, and puts another machine's in.
//
// JITs write that path into pickles and libraries, where a string cannot change its length. The
// folder that holds the caches therefore has a path of the same length everywhere.
#pragma once

#include <string>

namespace cubinet {

inline constexpr size_t kRootLength = 160;

// Stands for that folder, and is as long.
inline const std::string& root_placeholder() {
  static const std::string placeholder = [] {
    std::string text = "/@cubinet-caches@";
    text.resize(kRootLength, '_');
    return text;
  }();
  return placeholder;
}

// Stands for a package's folder, in an entry's key.
inline std::string package_placeholder(const std::string& package) {
  return "/@cubinet-" + package + '@';
}

}  // namespace cubinet
