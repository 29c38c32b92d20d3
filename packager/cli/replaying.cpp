#include "cli/replaying.hpp"

#include <fmt/ranges.h>

#include "cli/cache_limit.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "record/fleet/address.hpp"

namespace cubinet {

ReplayOptions replay_options(const CommandOptions& options) {
  for (const std::string& name : options.folders) {
    const std::string fault = folder_variable_fault(name);
    if (!fault.empty())
      misuse("--folder takes the name of a cache's variable, and not '{}': {}.", name, fault);
  }
  return {.folders = options.folders,
          .interpreter = choose_python(options.python, options.words),
          .cache_dir = options.cache_dir,
          .trust = Trust::of_environment()};
}

ReplayOptions replay_options(const ReplayingOptions& options) {
  ReplayOptions wanted = replay_options(options.command);
  wanted.archives = options.archives;
  wanted.trust.demand(read_public_keys(options.trust), "the caller");
  wanted.mode = options.strict ? ReplayMode::strict : ReplayMode::shared;
  wanted.timeout = std::chrono::seconds(options.timeout);
  if (!options.learn.empty()) wanted.learns_into = Address(options.learn).identity();
  wanted.allows_absent = options.allow_cold || wanted.learns_into;
  wanted.explains = options.explain;
  return wanted;
}

void expect_command(const CommandOptions& options, const char* example) {
  if (options.words.empty())
    misuse("give the command after '--', as in: cubinet {} -- vllm serve MODEL", example);
}

std::unique_ptr<Replay> start_replay(const ReplayingOptions& options, const char* how_to_allow) {
  // The first process of a container would otherwise never see SIGTERM.
  catch_interrupts();
  if (const Address place(options.learn); !options.learn.empty()) {
    std::error_code unwritable;  // which the first batch will report
    if (place.is_path()) fs::create_directories(place.text(), unwritable);
    if (!place.is_store() && (!place.is_path() || fs::exists(place.text(), unwritable)))
      misuse("--learn takes a folder or an s3:// prefix, and not {}.", place.label());
  }
  const CacheLimit limit;
  const ReplayOptions wanted = replay_options(options);
  auto replay = std::make_unique<Replay>(wanted);
  if (!wanted.allows_absent && !replay->fit().is_useful()) {
    stop(
        "no part of the recording fits this machine. Record on one like it, or {} to compile "
        "everything.\n  {}",
        how_to_allow, fmt::join(replay->fit().reasons(), "\n  "));
  }
  // What this command uses is locked by now, and so stays.
  if (replay->has_grown()) limit.enforce(replay->cache_folder());
  return replay;
}

}  // namespace cubinet
