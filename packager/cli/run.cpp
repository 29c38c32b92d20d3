// `cubinet run`: runs a command with its JITs' caches filled from recordings.
#include "cli/replaying.hpp"
#include "cli/run_report.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "select/catalog.hpp"

namespace cubinet {
namespace {

struct RunOptions {
  ReplayingOptions replaying;
  std::string misses;
  std::string metrics;
  bool force = false;

  void declare(OptionList& list) {
    replaying.declare(list);
    list.add("--learn", replaying.learn, "Add what is compiled to this folder or s3:// prefix");
    list.add("--misses", misses, "Write what was used and compiled to this file, as JSON");
    list.add("--metrics", metrics, "Write the counts to this file, for Prometheus");
    list.add("--explain", replaying.explain, "Show where the time of the start went");
    add_force(list, force);
  }
};

RunReportOptions report_options(const RunOptions& options) {
  const ReplayingOptions& replaying = options.replaying;
  std::vector<fs::path> inputs(replaying.trust.begin(), replaying.trust.end());
  for (const std::string& path : replaying.archives)
    std::ranges::copy(archives_at(path), std::back_inserter(inputs));
  Outputs outputs(inputs, options.force);
  const auto claim = [&](const std::string& path, const OutputKind& kind) -> std::optional<Output> {
    if (path.empty()) return std::nullopt;
    try {
      Output output = outputs.claim(path, kind);
      output.expect_writable();
      return output;
    } catch (const Error& error) {
      if (!replaying.allow_cold) throw;
      warn(error.what());
      return std::nullopt;
    }
  };
  return {replaying.strict, claim(options.misses, kMissesOutput),
          claim(options.metrics, kMetricsOutput), replaying.explain};
}

// All that is in place before the command starts.
struct PreparedRun {
  explicit PreparedRun(const RunOptions& options) {
    const ReplayingOptions& replaying = options.replaying;
    const double began = Timeline::now();
    RunReportOptions reporting = report_options(options);
    replay = start_replay(replaying, "give --allow-cold");
    for (const Skipped& skipped : replay->fit().surprises()) warn(skipped.text());
    if (!replaying.learn.empty()) {
      reporting.learner =
          &learner.emplace(*replay, Address(replaying.learn), replaying.command.words,
                           std::chrono::seconds(replaying.timeout));
    }
    report.emplace(*replay, reporting);
    replay->events().timeline().begin(began, "cubinet", "fill the caches");
    replay->events().timeline().begin(Timeline::now(), "cubinet", "");
  }

  std::unique_ptr<Replay> replay;
  std::optional<Learner> learner;
  std::optional<RunReport> report;
};

Ending run_prepared(PreparedRun& run, const ReplayingOptions& options) {
  // This holds signals back until the report is made, so a closed stream does not change the
  // status.
  Child child(options.command.words, run.replay->environment(), run.replay->folder().lock());
  const Ending ending = child.wait([&] { return run.report->update(); });
  // A server's usual end is to be stopped, and a strict run must not pass for that.
  const bool is_judged = ending.succeeded() || ending.stopped;
  // A worker could still compile.
  if (options.strict && is_judged) child.wait_for_workers();
  return run.report->finish() && is_judged ? Ending{.exit_code = 1} : ending;
}

// Nothing has watched such a run, so it cannot pass as a strict one.
Ending run_cold(const ReplayingOptions& options) {
  const Ending ending = Child(options.command.words, {}, -1).wait();
  return options.strict && (ending.succeeded() || ending.stopped) ? Ending{.exit_code = 1} : ending;
}

int run_recorded(const RunOptions& options) {
  const ReplayingOptions& replaying = options.replaying;
  expect_command(replaying.command, "run model.cubinet");
  std::optional<PreparedRun> run;
  try {
    run.emplace(options);
  } catch (const std::exception& error) {
    if (!replaying.allow_cold || interrupt_signal() != 0) throw;
    warn(fmt::format("the command starts with no recording, and is not watched: {}", error.what()));
  }
  const Ending ending = run ? run_prepared(*run, replaying) : run_cold(replaying);
  run.reset();
  return ending.pass_on();
}

}  // namespace

Verb run_verb() {
  return make_verb("run", "Run a command with its JITs' caches filled from recordings",
                   run_recorded);
}

}  // namespace cubinet
