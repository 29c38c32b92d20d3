// What `record`, `run` and `hold` share: each gives a command its JITs' caches.
#pragma once

#include <algorithm>

#include "cli/cache_limit.hpp"
#include "cli/common_options.hpp"
#include "cli/output.hpp"
#include "common/output/outputs.hpp"
#include "common/system/failure.hpp"
#include "record/misses.hpp"
#include "select/catalog.hpp"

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

inline ReplayOptions replay_options(const CommandOptions& options,
                                    std::vector<std::string> archives,
                                    const std::vector<std::string>& keys = {}) {
  return {std::move(archives),
          {},
          choose_python(options.python, options.words),
          options.cache_dir,
          Trust::of_environment().demand(read_public_keys(keys), "the caller")};
}

inline void expect_command(const CommandOptions& options, const char* example) {
  if (options.words.empty())
    misuse("give the command after '--', as in: cubinet {} -- vllm serve MODEL", example);
}

// With --allow-cold, a recording may be one that has not been made yet.
inline void expect_existing(const ReplayingOptions& options) {
  for (const std::string& path : options.archives) {
    if (!options.allow_cold && !fs::exists(path))
      stop("there is no recording at {}. Check the path.", path);
  }
}

inline void expect_a_part(const Fit& fit, bool allow_cold, const char* how_to_allow) {
  if (allow_cold || !fit.parts.empty()) return;
  std::string reasons;
  for (const Skipped& skipped : fit.skipped) reasons += "\n  " + skipped.text();
  stop(
      "no part of the recording fits this machine. Record on one like it, or {} to compile "
      "everything.{}",
      how_to_allow, reasons);
}

// What this command uses is leased by now, and so stays.
inline void make_room(Replay& replay) {
  const CacheLimit limit;
  if (replay.workspace().is_new()) limit.enforce(replay.cache_folder());
}

// Reports misses as they happen, since a server may run for weeks.
class MissReport {
 public:
  MissReport(Replay& replay, const ReplayingOptions& options, std::optional<Output> file = {})
      : replay_(replay), finder_(replay), options_(options), file_(std::move(file)) {
    update_file();
  }

  // Returns when to look again, so that looking takes a small share of one core.
  std::chrono::milliseconds update() {
    using std::chrono::milliseconds;
    const auto start = std::chrono::steady_clock::now();
    // The command dies with this process, and a full disk or a closed stream is no reason for that.
    try {
      collect(false);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "cubinet: warning: %s\n", error.what());
      return milliseconds(60'000);
    }
    return std::max(milliseconds(1000), std::chrono::ceil<milliseconds>(
                                            200 * (std::chrono::steady_clock::now() - start)));
  }

  // Returns whether the run has failed for its misses.
  bool finish() {
    collect(true);
    if (file_ && file_->is_stream()) file_->write(text());
    if (misses_.empty()) return false;
    std::fprintf(stderr,
                 "cubinet: %zu %s not in the recording%s. Add %s with `cubinet record --base`.\n",
                 misses_.size(), misses_.size() == 1 ? "entry was" : "entries were",
                 options_.strict ? ", so this strict run has failed" : "",
                 misses_.size() == 1 ? "it" : "them");
    return options_.strict;
  }

 private:
  void collect(bool last) {
    const std::vector<Miss> found = finder_.next(last);
    for (const Miss& miss : found) {
      std::fprintf(stderr, "cubinet: miss: %s\n", miss.text().c_str());
      misses_.push_back({{"jit", miss.jit},
                         {"kind", miss.kind},
                         {"kernel", miss.kernel},
                         {"reason", miss.reason}});
    }
    if (!found.empty()) update_file();
  }

  // A stream cannot be rewritten, so it gets the list once, at the end.
  void update_file() const {
    if (file_ && !file_->is_stream()) file_->write(text());
  }

  std::string text() const {
    Json skipped = Json::array();
    for (const Skipped& each : replay_.fit().skipped) {
      skipped.push_back({{"archive", each.archive}, {"jits", each.jits}, {"reason", each.reason}});
    }
    return json_text({{"misses", misses_}, {"skipped", skipped}});
  }

  Replay& replay_;
  MissFinder finder_;
  const ReplayingOptions& options_;
  std::optional<Output> file_;
  Json misses_ = Json::array();
};

}  // namespace cubinet
