// `cubinet record`: runs a command, and packs what its JITs compile.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "cli/replaying.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "record/capture.hpp"
#include "record/origin.hpp"
#include "record/wording.hpp"

namespace cubinet {
namespace {

struct RecordOptions {
  PackOptions pack;
  std::string base;
  NamingOptions naming;
  CommandOptions command;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    pack.declare(list);
    list.add("--base", base, "Start from this recording, and keep it");
    naming.declare(list, "the base's, or the output's");
    command.declare(list);
  }
};

std::shared_ptr<const Archive> open_base(const std::string& path, const Trust& trust) {
  auto base = open_archive(path);
  if (const auto objection = trust.objection(*base)) stop("{} {}. {}", path, *objection, kTrustFix);
  if (base->parts().empty()) stop("{} is not a recording, so it cannot be a base.", path);
  const std::vector<std::string> faults = base->verify();
  if (!faults.empty()) stop("{}: {}. Copy it again.", path, faults[0]);
  return base;
}

// Commands that extend one recording take turns, so that each adds to what the last one wrote.
void lock_for_update(const std::string& path, Descriptor& lock) {
  struct stat locked {};
  struct stat named {};
  do {
    // Over NFS, only a file that is open for writing can be locked.
    lock.reset(
        open(path.c_str(), (access(path.c_str(), W_OK) == 0 ? O_RDWR : O_RDONLY) | O_CLOEXEC));
    if (!lock || fstat(lock.get(), &locked) != 0) io_failure("read", path);
  } while (flock(lock.get(), LOCK_EX) == 0 && stat(path.c_str(), &named) == 0 &&
           named.st_ino != locked.st_ino);
}

bool is_signed_archive(const std::string& path) {
  try {
    return fs::is_regular_file(path) && Archive(Storage::file(path)).is_signed();
  } catch (const Error&) {
    return false;
  }
}

// `base` is the archive that was checked before the command ran, if there is one.
int pack_recording(Replay& replay, const RecordOptions& options, const Packing& packing,
                   SetInfo set, std::shared_ptr<const Archive> base) {
  const std::string& output = options.pack.output;
  std::vector<Work> work = replay.events().read();
  std::vector<Finding> findings = replay.scanner().next(true);
  const bool has_written =
      std::ranges::any_of(findings, [](const Finding& each) { return each.entry.kind != kData; });
  Contents contents = capture(replay, std::move(findings), std::move(work), {packing.jobs()});
  const std::string fixed = variable("SOURCE_DATE_EPOCH");
  const uint64_t date = fixed.empty() ? time(nullptr) : std::strtoull(fixed.c_str(), nullptr, 10);
  contents.origins = {{describe_command(options.command.words), date}};
  const size_t compiled = count_compiled(contents.cache_entries);
  if (compiled == 0 && !base) {
    say(has_written
            ? fmt::format("all that the command compiled was left out, so {} was not written.",
                          output)
            : fmt::format(
                  "the command compiled nothing, so {} was not written. If its JIT is not one "
                  "that cubinet knows, name the variable of its cache with --folder.",
                  output));
    return 1;
  }
  if (compiled == 0) say(fmt::format("the command compiled nothing that {} lacks.", options.base));
  std::error_code absent;
  const bool is_update =
      base && fs::weakly_canonical(options.base, absent) == fs::weakly_canonical(output, absent);
  Descriptor lock;
  if (is_update) {
    lock_for_update(output, lock);
    base = open_base(output, Trust::of_environment());
  }
  if (base) add_base(read_contents(base), replay.installation(), contents);
  contents.name = std::move(set.name);
  contents.version = std::move(set.version);
  const bool is_unchanged =
      compiled == 0 && is_update && contents.cache_entries.size() == base->cache_entries().size();
  if (!is_unchanged && ((base && base->is_signed()) || is_signed_archive(output))) {
    warn(
        fmt::format("the signature of {} is dropped, since it does not hold for the new {}. Sign "
                    "that with `cubinet sign`.",
                    base && base->is_signed() ? options.base : output, output));
  }
  const uint64_t size = is_unchanged ? fs::file_size(output) : packing.write(contents);
  if (options.json) {
    print_json({{"parts", contents.parts.size()},
                {"entries", count_compiled(contents.cache_entries)},
                {"compiled", compiled},
                {"size", size}});
  } else {
    say(fmt::format("{}: {}, {}", output, recording_text(contents.parts, contents.cache_entries),
                    size_text(size)));
  }
  return 0;
}

int record(const RecordOptions& options) {
  const PackOptions& pack = options.pack;
  expect_command(options.command, "record -o model.cubinet");
  const Packing packing(pack, {});
  SetInfo set{fs::path(pack.output).stem()};
  catch_interrupts();
  ReplayOptions wanted = replay_options(options.command);
  // Now, and not after the command has run for an hour.
  const auto base = options.base.empty() ? nullptr : open_base(options.base, wanted.trust);
  if (base) {
    set = base->set();
    wanted.archives = {options.base};
  }
  set.name = options.naming.name.value_or(set.name);
  set.version = options.naming.version.value_or(set.version);
  if (set.name.empty()) misuse("the recording needs a name. Give one with --name.");
  wanted.mode = ReplayMode::record;
  Replay replay(wanted);
  for (const Skipped& skipped : replay.fit().surprises())
    warn(skipped.text() + ". It is kept, but not used.");

  // This holds signals back until the recording is written, so a second Ctrl-C does not lose it.
  Child child(options.command.words, replay.environment(), replay.folder().lock());
  const Ending ending = child.wait();
  const auto keep_caches = [&] {
    replay.keep();
    return "What the command compiled is still in " + replay.folder().root().native();
  };
  if (!ending.succeeded() && !ending.stopped) {
    say(fmt::format("the command failed ({}), so {} was not written.",
                    ending.signal != 0 ? strsignal(ending.signal)
                                       : fmt::format("exit status {}", ending.exit_code),
                    pack.output));
    // It may have failed only because its terminal was closed.
    if (ending.hung_up) say(keep_caches());
    return ending.signal != 0 ? 128 + ending.signal : ending.exit_code;
  }
  try {
    child.wait_for_workers();
    return pack_recording(replay, options, packing, set, base);
  } catch (const std::exception& error) {
    const std::string kept = keep_caches();
    say(fmt::format("{}\n{} was not written. {}", error.what(), pack.output, kept));
    return 1;
  }
}

}  // namespace

Verb record_verb() {
  return make_verb("record", "Run a command, and pack what its JITs compile", record);
}

}  // namespace cubinet
