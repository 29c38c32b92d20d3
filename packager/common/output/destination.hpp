#pragma once

#include "common/system/files.hpp"

namespace cubinet {

// Where a write to a path would land, once its missing folders had been created.
struct Destination {
  explicit Destination(const fs::path& given);

  fs::path path;          // absolute, with no "..", and no link but one in /proc
  bool via_link = false;  // whether the given name is itself a symbolic link
  int descriptor = -1;    // if it names one of this process's, as /dev/stdout does
};

}  // namespace cubinet
