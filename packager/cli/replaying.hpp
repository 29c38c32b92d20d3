// What `record`, `run` and `hold` share: each gives a command its JITs' caches.
#pragma once

#include "cli/common_options.hpp"
#include "record/replay.hpp"

namespace cubinet {

// A user's command, which follows "--".
struct CommandOptions {
  std::vector<std::string> words;
  std::vector<std::string> folders;
  std::string python;
  std::string cache_dir;

  void declare(OptionList& list) {
    list.add("--folder", folders, "The variable that points at another cache; may be repeated");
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
  int timeout = 30;
  std::string learn;  // only `run` declares this and the next
  bool explain = false;
  CommandOptions command;

  void declare(OptionList& list) {
    list.add("archives", archives,
             "Recordings, folders of them, or https://, s3:// or oci:// addresses")
        .required();
    list.add("--strict", strict, "Fail if anything was compiled");
    list.add("--allow-cold", allow_cold, "Run the command whatever goes wrong with the recordings");
    add_trust(list, trust);
    add_timeout(list, timeout);
    command.declare(list);
  }
};

ReplayOptions replay_options(const CommandOptions& options);
ReplayOptions replay_options(const ReplayingOptions& options);

// `example` is the start of a command line for the verb.
void expect_command(const CommandOptions& options, const char* example);

// Fills the caches, and throws if no part fits. `how_to_allow` says how to run all the same.
std::unique_ptr<Replay> start_replay(const ReplayingOptions& options, const char* how_to_allow);

}  // namespace cubinet
