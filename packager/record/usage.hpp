// Finds which of the supplied entries a command uses. An entry counts as used once its first file
// is opened, which the kernel reports whatever the JIT and however the disk is mounted.
#pragma once

#include "record/supply.hpp"

namespace cubinet {

// Names an entry in a report, alike in every recording that holds it.
std::string entry_id(const std::string& jit, const CacheEntry& entry);

class UsageWatcher {
 public:
  struct Counts {
    size_t supplied = 0;
    size_t used = 0;
  };

  UsageWatcher(const Supply& supply, const fs::path& root);

  // Returns whether anything has changed since the last call.
  bool update();
  // False if the kernel's limits on inotify have hidden some uses.
  bool is_complete() const { return is_complete_; }
  const std::map<std::string, Counts>& counts() const { return counts_; }  // by JIT
  const std::set<std::string>& used() const { return used_; }              // their IDs

 private:
  struct Watched {
    std::string jit;
    const CacheEntry* entry = nullptr;
  };

  Descriptor events_;
  std::map<int, Watched> watches_;
  std::map<std::string, Counts> counts_;
  std::set<std::string> used_;
  bool is_complete_ = true;
};

}  // namespace cubinet
