// `cubinet record`: runs a command, and packs what its JITs compile.
#include <algorithm>

#include "cli/packing.hpp"
#include "cli/replaying.hpp"
#include "cli/verbs.hpp"
#include "common/archive/merge.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "record/capture.hpp"
#include "record/limits.hpp"
#include "record/wording.hpp"

namespace cubinet {
namespace {

struct RecordOptions {
  PackOptions pack;
  std::string base;
  std::vector<std::string> folders;
  NamingOptions naming;
  CommandOptions command;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    pack.declare(list);
    list.add("--base", base, "Start from this recording, and keep it");
    list.add("--folder", folders, "The variable that points at another cache; may be repeated");
    naming.declare(list, "the base's, or the output's");
    command.declare(list);
  }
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

int pack_recording(Replay& replay, const RecordOptions& options, const Packing& packing,
                   SetInfo set) {
  const PackOptions& pack = options.pack;
  Contents contents = capture(replay, replay.compiled(), packing.jobs());
  const size_t compiled = count_compiled(contents.cache_entries);
  std::error_code absent;
  const bool unchanged = compiled == 0 && fs::equivalent(options.base, pack.output, absent);
  if (compiled == 0 && options.base.empty()) {
    fmt::print(
        stderr,
        "cubinet: the command compiled nothing, so {} was not written. If its JIT is not one "
        "that cubinet knows, name the variable of its cache with --folder.\n",
        pack.output);
    return 1;
  }
  if (!options.base.empty()) add_base(options.base, contents);
  if (compiled == 0) {
    fmt::print(stderr, "cubinet: the command compiled nothing that {} lacks.\n", options.base);
  }
  contents.name = std::move(set.name);
  contents.version = std::move(set.version);
  if (!options.base.empty() && !unchanged) warn_of_dropped_signatures({options.base}, pack.output);
  const uint64_t size = unchanged ? fs::file_size(pack.output) : packing.write(contents);
  if (options.json) {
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

int record(const RecordOptions& options) {
  const PackOptions& pack = options.pack;
  expect_command(options.command, "record -o model.cubinet");
  for (const std::string& name : options.folders) {
    const std::string fault = folder_variable_fault(name);
    if (!fault.empty())
      misuse("--folder takes the name of a cache's variable, and not '{}': {}.", name, fault);
  }
  const Packing packing(pack, {});
  SetInfo set{fs::path(pack.output).stem()};
  ReplayOptions wanted = replay_options(options.command, {});
  if (!options.base.empty()) {
    // Now, and not after the command has run for an hour.
    const auto base = open_archive(options.base);
    if (const auto objection = wanted.trust.objection(*base))
      stop("{} {}. {}", options.base, *objection, kTrustFix);
    if (base->parts().empty()) stop("{} is not a recording, so it cannot be a base.", options.base);
    const std::vector<std::string> faults = base->verify();
    if (!faults.empty()) stop("{}: {}. Copy it again.", options.base, faults[0]);
    set = base->set();
    wanted.archives = {options.base};
  }
  set.name = options.naming.name.value_or(set.name);
  set.version = options.naming.version.value_or(set.version);
  if (set.name.empty()) misuse("the recording needs a name. Give one with --name.");
  wanted.folders = options.folders;
  wanted.recording = true;
  Replay replay(wanted);
  for (const Skipped& skipped : replay.fit().skipped)
    warn(skipped.text() + ". It is kept, but not used.");

  // This holds signals back until the recording is written, so a second Ctrl-C does not lose it.
  Child child(options.command.words, replay.environment(), replay.workspace().lease());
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
    const int status = pack_recording(replay, options, packing, set);
    replay.workspace().remove();
    return status;
  } catch (const Error& error) {
    stop("{}\n{} was not written. What the command compiled is still in {}", error.what(),
         pack.output, replay.workspace().set_aside().string());
  }
}

}  // namespace

Verb record_verb() {
  return make_verb("record", "Run a command, and pack what its JITs compile", record);
}

}  // namespace cubinet
