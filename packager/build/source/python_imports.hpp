// Follows a Python source's imports without running it, as a lock needs no compiler.
#pragma once

#include <string>
#include <vector>

#include "common/system/files.hpp"

namespace cubinet {

struct PythonModule {
  std::string name;  // "package.kernels"
  fs::path root;     // the folder from which it has that name
  fs::path file;
};

// A file is imported from the nearest folder above it that is not a package.
PythonModule module_at(const fs::path& file);

// The source, and every module that it could import from its own root or from `folders`, whatever
// condition or function the statement is in.
std::vector<PythonModule> imported_modules(const fs::path& source,
                                           const std::vector<fs::path>& folders);

}  // namespace cubinet
