// Finds the files that a command has written into the caches, and sorts them into entries.
#pragma once

#include "record/supply.hpp"

namespace cubinet {

class Scanner {
 public:
  // Notes the present state of the caches. If other commands share them, what those are supplied
  // with is not taken for this command's work.
  Scanner(const std::vector<Jit>& jits, const fs::path& root, const Supply& supply, bool is_shared,
          Installation& installation);

  // The entries that have been created or written again since the last call. Unless the command
  // has ended, those that may still be growing are left for a later call.
  std::vector<Finding> next(bool has_ended);

 private:
  bool is_written(const std::string& path, const struct stat& status);

  const std::vector<Jit>& jits_;
  const fs::path& root_;
  const Supply& supply_;
  bool is_shared_;
  Installation& installation_;
  Tree known_;
};

}  // namespace cubinet
