// `cubinet hold`: for cubinet.replay(). Prints the variables as a line of JSON, and keeps the
// caches until stdin is readable. It then prints whether the process has passed.
#include <poll.h>
#include <unistd.h>

#include "cli/replaying.hpp"
#include "cli/run_report.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"

namespace cubinet {
namespace {

void print_line(const Json& json) {
  fmt::print("{}\n", json.dump(-1, ' ', true, Json::error_handler_t::replace));
  std::fflush(stdout);
}

int hold_caches(const ReplayingOptions& options) {
  // SGLang kills all of its descendants as it ends, so this process ceases to be one.
  if (fork() > 0) return 0;
  std::unique_ptr<Replay> replay;
  try {
    if (is_inherited(replay_options(options))) {
      print_line({{"inherited", true}});
      return 0;
    }
    replay = start_replay(options, "set CUBINET_REPLAY=allow-cold");
  } catch (const std::exception& error) {
    print_line({{"error", error.what()}});
    return 1;
  }
  Json answer{{"environment", replay->environment()},
              {"entries", Json::object()},
              {"skipped", Json::array()}};
  for (const FittingPart& part : replay->fit().parts) {
    if (part.part->jit == kBytecodeJit) continue;
    Json& entries = answer["entries"];
    const std::string& jit = label_of(*part.part);
    entries[jit] = entries.value(jit, 0) +
                   std::ranges::count_if(
                       part.entries, [](const CacheEntry* entry) { return entry->kind != kData; });
  }
  for (const Skipped& skipped : replay->fit().surprises())
    answer["skipped"].push_back(skipped.text());
  print_line(answer);

  RunReport report(*replay, {.strict = options.strict});
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (std::chrono::milliseconds pause(1000);
       poll(&input, 1, static_cast<int>(pause.count())) == 0;)
    pause = report.update();
  const bool has_failed = report.finish();
  replay.reset();
  print_line({{"passed", !has_failed}});
  return 0;
}

}  // namespace

Verb hold_verb() { return make_verb("hold", kHidden, hold_caches); }

}  // namespace cubinet
