// Finds the Python that a command will use, and asks it where its packages are.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/cache/store.hpp"

namespace cubinet {

// The one that the user has named; else the first word of the command that is a Python or one of
// its scripts; else python3 on PATH.
std::optional<fs::path> choose_python(const std::string& named,
                                      const std::vector<std::string>& command);

struct Python {
  std::string abi;                          // such as "cpython-312-x86_64-linux-gnu"
  std::vector<fs::path> search_path;        // sys.path
  std::map<std::string, fs::path> folders;  // of those of the packages asked for that it has
};

// Imports none of the packages. Even so, starting Python would be half the time of a replay, so
// `store` keeps the answer for as long as nothing that decides it has changed. `search_path`
// is its PYTHONPATH.
Python ask_python(const fs::path& interpreter, const std::string& search_path,
                  const std::vector<std::string>& packages, const Store& store);

}  // namespace cubinet
