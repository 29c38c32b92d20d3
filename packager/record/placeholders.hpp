// Takes a machine's paths out of recorded files, and puts another machine's in.
//
// JITs write the path of their cache into pickles and libraries, where a string cannot change its
// length. The folder that holds the caches therefore has a path of the same length everywhere.
#pragma once

#include "record/installation.hpp"

namespace cubinet {

inline constexpr size_t kRootLength = 160;

// Stands for that folder, and is as long.
const std::string& root_placeholder();

// Stands for a package's folder. It has another length, so it is used in text alone.
std::string package_placeholder(const std::string& package);

class Placeholders {
 public:
  Placeholders(const std::vector<std::string>& packages, Installation& installation);

  // Returns whether `content` held a path.
  bool hide(std::string& content, const fs::path& root, bool is_text) const;
  void fill(std::string& content, const fs::path& root, bool is_text) const;
  // Equal where fill() would give equal results for one root.
  Digest digest() const;

 private:
  std::vector<std::pair<std::string, std::string>> folders_;  // path, placeholder
};

bool is_text_file(std::string_view path);

}  // namespace cubinet
