// What `record`, `run` and `hold` share: each gives a command its JITs' caches.
#pragma once

#include "cli/common_options.hpp"
#include "cli/output.hpp"
#include "common/output/outputs.hpp"
#include "record/misses.hpp"

namespace cubinet {

// A user's command, which follows "--".
struct CommandOptions {
  std::vector<std::string> words;
  std::string python;
  std::string cache_dir;

  void declare(OptionList& list) {
    list.add("--python", python,
             "The Python that has the command's packages. Default: the command's own");
    add_cache_dir(list, cache_dir);
    list.command = &words;
    list.footer = "The command to run follows '--'.";
  }
};

// The recordings to replay, and what to demand of them.
struct ReplayingOptions {
  std::vector<std::string> archives;
  std::vector<std::string> trust;
  bool strict = false;
  bool allow_cold = false;
  CommandOptions command;

  void declare(OptionList& list) {
    list.add("archives", archives, "Recordings, or folders of them").required();
    list.add("--strict", strict, "Fail if anything was compiled");
    list.add("--allow-cold", allow_cold, "Run even if no part fits this machine");
    add_trust(list, trust);
    command.declare(list);
  }
};

ReplayOptions replay_options(const CommandOptions& options);
ReplayOptions replay_options(const ReplayingOptions& options);

// `example` is the start of a command line for the verb.
void expect_command(const CommandOptions& options, const char* example);

// Fills the caches, and throws if no part fits. `how_to_allow` says how to run all the same.
std::unique_ptr<Replay> start_replay(const ReplayingOptions& options, const char* how_to_allow);

// Reports misses as they happen, since a server may run for weeks. Once the command has started, a
// full disk or a closed stream is no reason to end it or to lose its status, so neither throws.
class MissReport {
 public:
  MissReport(Replay& replay, bool strict, std::optional<Output> file = {});

  // Returns when to look again, so that looking takes a small share of one core.
  std::chrono::milliseconds update();
  // Returns whether the run has failed for its misses.
  bool finish();

 private:
  // Returns whether it could.
  bool collect(bool has_ended);
  std::string text() const;

  Replay& replay_;
  MissFinder finder_;
  bool strict_;
  std::optional<Output> file_;
  Json misses_ = Json::array();
};

}  // namespace cubinet
