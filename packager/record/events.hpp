// What a command's processes report while they run. The agent, the watcher and the scripts that
// stand in for compilers all append to one file, a line for each event, with tabs between fields:
//
//   exec FOLDER PATH WORD...           a compiler or Ninja has started
//   refused FOLDER PROGRAM WORDS TEXT  a compile found no compiler; TEXT is its CUDA source
//   kept JIT WORD...                   that JIT will keep what this command line compiles
//   work JIT KIND NAME REASON          work whose result no cache keeps
//   bound JIT REASON                   a key holds a path of this machine
//   python PATH SEARCH_PATH            a package is not where cubinet expected it
//   warning TEXT
//   phase TIME PROCESS LABEL           these three are for the timeline
//   listening TIME
//   note TEXT
//
// The first line, "policy WORD...", is cubinet's own. It tells a nested replay what this one
// ensures.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "common/system/files.hpp"
#include "record/timeline.hpp"

namespace cubinet {

inline constexpr const char* kEventsVariable = "CUBINET_EVENTS";

// A compile or a tuning that was seen to happen.
struct Work {
  std::string jit;
  std::string kind;
  std::string name;
  std::string reason;    // why its result is not kept; empty if it went into that JIT's cache
  bool refused = false;  // whether it failed for want of a compiler
  std::string source;    // of a refused compile
};

// What the events add up to, apart from the work.
struct Observations {
  // Each question that a compiler was asked about itself: the word that it was called by and its
  // arguments, and then its path.
  std::map<std::pair<std::string, std::string>, fs::path> queries;
  std::set<std::string> native_jits;  // that compiled for this very CPU
  std::set<std::pair<std::string, std::string>> bound;
  std::optional<std::pair<fs::path, std::string>> python;
};

class EventLog {
 public:
  // Creates a file in `folder`, which goes with this object. `root` holds the caches.
  EventLog(const fs::path& folder, fs::path root, const std::vector<std::string>& policy);
  ~EventLog();

  const fs::path& path() const { return path_; }
  // Reads the new events, shows the warnings, and returns the work. None is given twice.
  std::vector<Work> read();
  const Observations& observations() const { return observations_; }
  Timeline& timeline() { return timeline_; }

 private:
  std::optional<Work> take(const std::vector<std::string>& fields);
  std::optional<Work> take_exec(const std::vector<std::string>& fields);
  std::string jit_named_in(const std::string& text) const;

  fs::path path_;
  fs::path root_;
  Descriptor file_;
  std::string unread_;
  std::set<std::string> seen_;
  std::map<std::string, std::string> keepers_;  // by a command line's arguments
  Observations observations_;
  Timeline timeline_;
};

// The policy of the replay that this process runs under, if its caches are on this machine.
std::optional<std::vector<std::string>> inherited_policy();

}  // namespace cubinet
