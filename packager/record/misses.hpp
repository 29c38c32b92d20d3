// Finds what a command compiles under a replay, and says why the recording did not have it.
#pragma once

#include "record/replay.hpp"

namespace cubinet {

struct Miss {
  std::string jit;
  std::string kind;
  std::string kernel;
  std::string reason;

  std::string text() const;
};

class MissFinder {
 public:
  explicit MissFinder(Replay& replay) : replay_(replay) {}

  // The misses since the last call. While the command runs, a file may still be growing, so `last`
  // says that it has ended.
  std::vector<Miss> next(bool last);

 private:
  std::vector<Finding> refused_compiles(bool last);
  std::string explain(const std::string& jit, const CacheEntry& entry) const;

  Replay& replay_;
  std::set<std::string> seen_;
};

}  // namespace cubinet
