// The verbs that run a command with its JIT caches in cubinet's hands.
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "cli/cache_limit.hpp"
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "common/archive/merge.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "record/capture.hpp"
#include "record/limits.hpp"
#include "record/misses.hpp"
#include "record/ninja.hpp"
#include "record/wording.hpp"
#include "select/catalog.hpp"

namespace cubinet {
namespace {

using std::chrono::milliseconds;

ReplayOptions replay_options(const CommandArguments& arguments, std::vector<std::string> archives,
                             const std::vector<std::string>& keys = {}) {
  return {std::move(archives),
          {},
          choose_python(arguments.python, arguments.words),
          arguments.cache_dir,
          Trust::of_environment().demand(read_public_keys(keys), "the caller")};
}

void expect_command(const CommandArguments& arguments, const char* example) {
  if (arguments.words.empty())
    misuse("give the command after '--', as in: cubinet {} -- vllm serve MODEL", example);
}

// With --allow-cold, a recording may be one that has not been made yet.
void expect_existing(const RunArguments& arguments) {
  for (const std::string& path : arguments.archives) {
    if (!arguments.allow_cold && !fs::exists(path))
      stop("there is no recording at {}. Check the path.", path);
  }
}

void expect_a_part(const Fit& fit, bool allow_cold, const char* how_to_allow) {
  if (allow_cold || !fit.parts.empty()) return;
  std::string reasons;
  for (const Skipped& skipped : fit.skipped) reasons += "\n  " + skipped.text();
  stop(
      "no part of the recording fits this machine. Record on one like it, or {} to compile "
      "everything.{}",
      how_to_allow, reasons);
}

// What this command uses is leased by now, and so stays.
void make_room(Replay& replay) {
  const CacheLimit limit;
  if (replay.workspace().is_new()) limit.enforce(replay.cache_folder());
}

// Reports misses as they happen, since a server may run for weeks.
class MissReport {
 public:
  MissReport(Replay& replay, const RunArguments& arguments, std::optional<Output> file = {})
      : replay_(replay), finder_(replay), arguments_(arguments), file_(std::move(file)) {
    update_file();
  }

  // Returns when to look again, so that looking takes a small share of one core.
  milliseconds update() {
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
                 arguments_.strict ? ", so this strict run has failed" : "",
                 misses_.size() == 1 ? "it" : "them");
    return arguments_.strict;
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
  const RunArguments& arguments_;
  std::optional<Output> file_;
  Json misses_ = Json::array();
};

void add_base(const std::string& path, Contents& contents) {
  Contents base = read_contents(path);
  const uint32_t first_module = contents.modules.size();
  join_recorded(base, first_module, contents);
  for (Entry& entry : base.entries) entry.blob += first_module;
  contents.entries = std::move(base.entries);
  std::ranges::move(base.modules, std::back_inserter(contents.modules));
  expect_within_limits(contents);
}

int pack_recording(Replay& replay, const RecordArguments& arguments, const PackArguments& pack,
                   const Packing& packing, SetInfo set, bool json) {
  Contents contents = capture(replay, replay.compiled(), packing.jobs());
  const size_t compiled = count_compiled(contents.cache_entries);
  std::error_code absent;
  const bool unchanged = compiled == 0 && fs::equivalent(arguments.base, pack.output, absent);
  if (compiled == 0 && arguments.base.empty()) {
    fmt::print(
        stderr,
        "cubinet: the command compiled nothing, so {} was not written. If its JIT is not one "
        "that cubinet knows, name the variable of its cache with --folder.\n",
        pack.output);
    return 1;
  }
  if (!arguments.base.empty()) add_base(arguments.base, contents);
  if (compiled == 0) {
    fmt::print(stderr, "cubinet: the command compiled nothing that {} lacks.\n", arguments.base);
  }
  contents.name = std::move(set.name);
  contents.version = std::move(set.version);
  if (!arguments.base.empty() && !unchanged)
    warn_of_dropped_signatures({arguments.base}, pack.output);
  const uint64_t size = unchanged ? fs::file_size(pack.output) : packing.write(contents);
  if (json) {
    print_json({{"parts", contents.parts.size()},
                {"entries", count_compiled(contents.cache_entries)},
                {"compiled", compiled},
                {"size", size}});
  } else {
    fmt::print(stderr, "cubinet: {}: {}, {}\n", pack.output,
               recording_text(contents.parts, contents.cache_entries), size_text(size));
  }
  return 0;
}

}  // namespace

int record(const RecordArguments& arguments, const PackArguments& pack, bool json) {
  expect_command(arguments.command, "record -o model.cubinet");
  for (const std::string& name : arguments.folders) {
    const std::string fault = folder_variable_fault(name);
    if (!fault.empty())
      misuse("--folder takes the name of a cache's variable, and not '{}': {}.", name, fault);
  }
  const Packing packing(pack, {});
  SetInfo set{fs::path(pack.output).stem()};
  ReplayOptions options = replay_options(arguments.command, {});
  if (!arguments.base.empty()) {
    // Now, and not after the command has run for an hour.
    const auto base = open_archive(arguments.base);
    if (const auto objection = options.trust.objection(*base))
      stop("{} {}. {}", arguments.base, *objection, kTrustFix);
    if (base->parts().empty())
      stop("{} is not a recording, so it cannot be a base.", arguments.base);
    const std::vector<std::string> faults = base->verify();
    if (!faults.empty()) stop("{}: {}. Copy it again.", arguments.base, faults[0]);
    set = base->set();
    options.archives = {arguments.base};
  }
  set.name = arguments.naming.name.value_or(set.name);
  set.version = arguments.naming.version.value_or(set.version);
  if (set.name.empty()) misuse("the recording needs a name. Give one with --name.");
  options.folders = arguments.folders;
  options.recording = true;
  Replay replay(options);
  for (const Skipped& skipped : replay.fit().skipped)
    warn(skipped.text() + ". It is kept, but not used.");

  // This holds signals back until the recording is written, so a second Ctrl-C does not lose it.
  Child child(arguments.command.words, replay.environment(), replay.workspace().lease());
  const Ending ending = child.wait();
  if (!ending.succeeded() && !ending.stopped) {
    replay.workspace().remove();
    fmt::print(stderr, "cubinet: the command failed ({}), so {} was not written.\n",
               ending.signal != 0 ? strsignal(ending.signal)
                                  : fmt::format("exit status {}", ending.exit_code),
               pack.output);
    return ending.signal != 0 ? 128 + ending.signal : ending.exit_code;
  }
  child.wait_for_workers();
  try {
    const int status = pack_recording(replay, arguments, pack, packing, set, json);
    replay.workspace().remove();
    return status;
  } catch (const Error& error) {
    stop("{}\n{} was not written. What the command compiled is still in {}", error.what(),
         pack.output, replay.workspace().set_aside().string());
  }
}

int run_recorded(const RunArguments& arguments) {
  expect_command(arguments.command, "run model.cubinet");
  std::optional<Output> misses;
  if (!arguments.misses.empty()) {
    std::vector<fs::path> inputs(arguments.trust.begin(), arguments.trust.end());
    for (const std::string& path : arguments.archives)
      std::ranges::copy(archives_at(path), std::back_inserter(inputs));
    misses = Outputs(inputs, arguments.force).claim(arguments.misses, kMissesOutput);
    misses->expect_writable();
  }
  expect_existing(arguments);
  Replay replay(replay_options(arguments.command, arguments.archives, arguments.trust));
  expect_a_part(replay.fit(), arguments.allow_cold, "give --allow-cold");
  make_room(replay);
  for (const Skipped& skipped : replay.fit().skipped) warn(skipped.text());
  MissReport report(replay, arguments, misses);
  Ending ending;
  {
    Child child(arguments.command.words, replay.environment(), replay.workspace().lease());
    ending = child.wait([&] { return report.update(); });
    // A worker could still compile.
    if (arguments.strict && (ending.succeeded() || ending.stopped)) child.wait_for_workers();
  }
  // A server's usual end is to be stopped, and a strict run must not pass for that.
  if (report.finish() && (ending.succeeded() || ending.stopped)) return 1;
  return ending.pass_on();
}

int hold_caches(const RunArguments& arguments) {
  std::optional<Replay> replay;
  try {
    expect_existing(arguments);
    replay.emplace(replay_options(arguments.command, arguments.archives, arguments.trust));
    expect_a_part(replay->fit(), arguments.allow_cold, "set CUBINET_REPLAY=allow-cold");
    make_room(*replay);
  } catch (const std::exception& error) {
    print_json({{"error", error.what()}});
    return 1;
  }
  Json answer{{"environment", replay->environment()},
              {"entries", Json::object()},
              {"skipped", Json::array()}};
  for (const FittingPart& part : replay->fit().parts) {
    Json& entries = answer["entries"];
    const std::string& jit = label_of(*part.part);
    entries[jit] = entries.value(jit, 0) +
                   std::ranges::count_if(
                       part.entries, [](const CacheEntry* entry) { return entry->kind != kData; });
  }
  for (const Skipped& skipped : replay->fit().skipped) answer["skipped"].push_back(skipped.text());
  print_json(answer);
  if (std::freopen("/dev/null", "w", stdout) == nullptr) io_failure("write", "the output");

  MissReport report(*replay, arguments);
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (milliseconds pause(1000); poll(&input, 1, static_cast<int>(pause.count())) == 0;)
    pause = report.update();
  return report.finish() ? 1 : 0;
}

int print_ninja_inputs() {
  fmt::print("{}\n", ninja_inputs("."));
  return 0;
}

}  // namespace cubinet
