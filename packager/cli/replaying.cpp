#include "cli/replaying.hpp"

#include <algorithm>

#include "cli/cache_limit.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"

namespace cubinet {

using std::chrono::milliseconds;

ReplayOptions replay_options(const CommandOptions& options) {
  return {.interpreter = choose_python(options.python, options.words),
          .cache_dir = options.cache_dir,
          .trust = Trust::of_environment()};
}

ReplayOptions replay_options(const ReplayingOptions& options) {
  ReplayOptions wanted = replay_options(options.command);
  wanted.archives = options.archives;
  wanted.trust.demand(read_public_keys(options.trust), "the caller");
  wanted.mode = options.strict ? ReplayMode::strict : ReplayMode::shared;
  return wanted;
}

void expect_command(const CommandOptions& options, const char* example) {
  if (options.words.empty())
    misuse("give the command after '--', as in: cubinet {} -- vllm serve MODEL", example);
}

std::unique_ptr<Replay> start_replay(const ReplayingOptions& options, const char* how_to_allow) {
  // The first process of a container would otherwise never see SIGTERM.
  catch_interrupts();
  // With --allow-cold, a recording may be one that has not been made yet.
  for (const std::string& path : options.archives) {
    if (!options.allow_cold && !fs::exists(path))
      stop("there is no recording at {}. Check the path.", path);
  }
  const CacheLimit limit;
  auto replay = std::make_unique<Replay>(replay_options(options));
  if (!options.allow_cold && replay->fit().parts.empty()) {
    std::string reasons;
    for (const Skipped& skipped : replay->fit().skipped) reasons += "\n  " + skipped.text();
    stop(
        "no part of the recording fits this machine. Record on one like it, or {} to compile "
        "everything.{}",
        how_to_allow, reasons);
  }
  // What this command uses is locked by now, and so stays.
  if (replay->has_grown()) limit.enforce(replay->cache_folder());
  return replay;
}

MissReport::MissReport(Replay& replay, bool strict, std::optional<Output> file)
    : replay_(replay), finder_(replay), strict_(strict), file_(std::move(file)) {
  if (file_ && !file_->is_stream()) file_->write(text());
}

milliseconds MissReport::update() {
  const auto start = std::chrono::steady_clock::now();
  if (!collect(false)) return milliseconds(60'000);
  return std::max(milliseconds(1000), std::chrono::ceil<milliseconds>(
                                          200 * (std::chrono::steady_clock::now() - start)));
}

bool MissReport::finish() {
  const bool is_whole = collect(true);
  if (misses_.empty()) return strict_ && !is_whole;
  say(fmt::format("{} {} not in the recording{}. Add {} with `cubinet record --base`.",
                  misses_.size(), misses_.size() == 1 ? "entry was" : "entries were",
                  strict_ ? ", so this strict run has failed" : "",
                  misses_.size() == 1 ? "it" : "them"));
  return strict_;
}

bool MissReport::collect(bool has_ended) {
  try {
    const std::vector<Miss> found = finder_.next(has_ended);
    for (const Miss& miss : found) {
      say("miss: " + miss.text());
      misses_.push_back({{"jit", miss.jit},
                         {"kind", miss.kind},
                         {"kernel", miss.kernel},
                         {"reason", miss.reason}});
    }
    // A stream cannot be rewritten, so it gets the list once, at the end.
    if (file_ && (file_->is_stream() ? has_ended : !found.empty())) file_->write(text());
    return true;
  } catch (const std::exception& error) {
    warn(error.what());
    return false;
  }
}

std::string MissReport::text() const {
  Json skipped = Json::array();
  for (const Skipped& each : replay_.fit().skipped) {
    skipped.push_back({{"archive", each.archive}, {"jits", each.jits}, {"reason", each.reason}});
  }
  return json_text({{"misses", misses_}, {"skipped", skipped}});
}

}  // namespace cubinet
