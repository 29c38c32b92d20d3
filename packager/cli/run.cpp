// `cubinet run`: runs a command with its JITs' caches filled from recordings.
#include "cli/replaying.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "select/catalog.hpp"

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
  Ending ending;
  {
    const auto replay = start_replay(replaying, "give --allow-cold");
    for (const Skipped& skipped : replay->fit().skipped) warn(skipped.text());
    MissReport report(*replay, replaying.strict, misses);
    // This holds signals back until the report is made, so a closed stream does not change the
    // status.
    Child child(replaying.command.words, replay->environment(), replay->folder().lock());
    ending = child.wait([&] { return report.update(); });
    // A server's usual end is to be stopped, and a strict run must not pass for that.
    const bool is_judged = ending.succeeded() || ending.stopped;
    // A worker could still compile.
    if (replaying.strict && is_judged) child.wait_for_workers();
    if (report.finish() && is_judged) return 1;
  }
  return ending.pass_on();
}

}  // namespace

Verb run_verb() {
  return make_verb("run", "Run a command with its JITs' caches filled from recordings",
                   run_recorded);
}

}  // namespace cubinet
