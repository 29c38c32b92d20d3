// `cubinet run`: runs a command with its JITs' caches filled from recordings.
#include "cli/replaying.hpp"
#include "cli/verbs.hpp"
#include "common/system/process.hpp"

namespace cubinet {
namespace {

struct RunOptions {
  ReplayingOptions replaying;
  std::string misses;
  bool force = false;

  void declare(OptionList& list) {
    replaying.declare(list);
    list.add("--misses", misses, "Write what was compiled to this file, as JSON");
    add_force(list, force);
  }
};

int run_recorded(const RunOptions& options) {
  const ReplayingOptions& replaying = options.replaying;
  expect_command(replaying.command, "run model.cubinet");
  std::optional<Output> misses;
  if (!options.misses.empty()) {
    std::vector<fs::path> inputs(replaying.trust.begin(), replaying.trust.end());
    for (const std::string& path : replaying.archives)
      std::ranges::copy(archives_at(path), std::back_inserter(inputs));
    misses = Outputs(inputs, options.force).claim(options.misses, kMissesOutput);
    misses->expect_writable();
  }
  expect_existing(replaying);
  Replay replay(replay_options(replaying.command, replaying.archives, replaying.trust));
  expect_a_part(replay.fit(), replaying.allow_cold, "give --allow-cold");
  make_room(replay);
  for (const Skipped& skipped : replay.fit().skipped) warn(skipped.text());
  MissReport report(replay, replaying, misses);
  Ending ending;
  {
    Child child(replaying.command.words, replay.environment(), replay.workspace().lease());
    ending = child.wait([&] { return report.update(); });
    // A worker could still compile.
    if (replaying.strict && (ending.succeeded() || ending.stopped)) child.wait_for_workers();
  }
  // A server's usual end is to be stopped, and a strict run must not pass for that.
  if (report.finish() && (ending.succeeded() || ending.stopped)) return 1;
  return ending.pass_on();
}

}  // namespace

Verb run_verb() {
  return make_verb("run", "Run a command with its JITs' caches filled from recordings",
                   run_recorded);
}

}  // namespace cubinet
