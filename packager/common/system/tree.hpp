#pragma once

#include <sys/stat.h>

#include <map>
#include <string>

#include "common/system/files.hpp"

namespace cubinet {

// Everything below a folder, by relative path. Links are listed and never followed. What cannot be
// read, or vanishes during the walk, is left out.
using Tree = std::map<std::string, struct stat>;
Tree list_tree(const fs::path& folder);

// Removes a file, or a folder with all in it, even where a program has made folders read-only.
void remove_tree(const fs::path& path);
void remove_tree(const fs::path& path, std::error_code& error);

// In nanoseconds. Unlike the time of modification, no program can set it.
inline int64_t change_time(const struct stat& status) {
  return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

// Text that differs whenever the file or folder has been changed or replaced.
std::string status_text(const struct stat& status);
std::string status_text(const fs::path& path);

}  // namespace cubinet
