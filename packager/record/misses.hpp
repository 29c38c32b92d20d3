// Finds the work that a command does under a replay, and says why the recording did not spare it.
#pragma once

#include "record/replay.hpp"

namespace cubinet {

struct Miss {
  std::string jit;
  std::string kind;
  std::string kernel;
  std::string reason;
  bool is_recordable = true;

  std::string text() const;
};

class MissFinder {
 public:
  explicit MissFinder(Replay& replay) : replay_(replay) {}

  // The misses among the scanner's latest findings, and in the events since the last call.
  std::vector<Miss> next(const std::vector<Finding>& findings, bool has_ended);

 private:
  std::string explain(const Finding& finding) const;
  Miss of_refusal(const Work& work) const;

  Replay& replay_;
  std::set<std::string> missed_;  // the JITs that have had a miss
  // For each JIT, a compile that ran for its cache. It is a miss of its own only if no file shows
  // it.
  std::map<std::string, Work> compiles_;
};

}  // namespace cubinet
