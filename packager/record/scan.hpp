// Sorts the files that a JIT wrote into entries, by its rules.
#pragma once

#include <set>

#include "common/system/tree.hpp"
#include "record/jit.hpp"

namespace cubinet {

struct Finding {
  const Jit* jit = nullptr;
  CacheEntry entry;  // its files have paths, and nothing else yet
};

// The whole entries whose first file is among `written`. `tree` lists `root`, where each JIT's
// cache is the folder named by its label.
std::vector<Finding> find_entries(const std::vector<Jit>& jits, const fs::path& root,
                                  const Tree& tree, const std::set<std::string>& written,
                                  Installation& installation);

}  // namespace cubinet
