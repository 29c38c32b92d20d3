// The program that --launcher puts before each compile.
//
// sccache only saves time, so its storage must not be able to fail or hold up a build. This watches
// its counters and, if they show trouble, warns once and has the rest compiled without it.
#pragma once

#include <atomic>
#include <mutex>

#include "common/system/process.hpp"

namespace cubinet {

// The step must be done again, in another folder: sccache's server may still write to this one.
struct LauncherDropped {};

class Launcher {
 public:
  // `trial` is a harmless command, with the environment for the launcher. Throws if a launcher
  // other than sccache cannot run it.
  Launcher(fs::path program, const Command& trial);
  ~Launcher();

  bool in_use() const { return in_use_; }
  bool is_sccache() const { return program_.filename().native().starts_with("sccache"); }
  // Runs the command through the launcher. Throws LauncherDropped. Thread-safe.
  Outcome run(Command command);

 private:
  using Clock = std::chrono::steady_clock;

  struct Counters {
    double hits = 0;
    double misses = 0;
    double writes = 0;
    double failed_writes = 0;
    double failed_reads = 0;
    double seconds = 0;  // that hits and writes took
  };

  std::optional<Counters> counters_since(const Counters& start) const;
  void check_storage();
  void drop(const std::string& cause);
  bool dropped_for(const Outcome& outcome);

  fs::path program_;
  std::vector<std::string> environment_;
  std::atomic<bool> in_use_ = true;
  std::atomic<bool> warned_ = false;
  std::optional<Counters> start_;  // none unless it is sccache

  std::mutex checking_;  // guards the rest
  Clock::time_point checked_ = Clock::now();
  Clock::time_point progressed_ = Clock::now();  // when a write last ended, or none was under way
  double ended_writes_ = 0;
};

}  // namespace cubinet
