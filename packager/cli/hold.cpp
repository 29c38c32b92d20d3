// `cubinet hold`: for cubinet.replay(). Prints the variables as JSON, and keeps the caches until
// stdin is readable.
#include <poll.h>
#include <unistd.h>

#include "cli/replaying.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"

namespace cubinet {
namespace {

int hold_caches(const ReplayingOptions& options) {
  std::unique_ptr<Replay> replay;
  try {
    if (is_inherited(replay_options(options))) {
      print_json({{"inherited", true}});
      return 0;
    }
    replay = start_replay(options, "set CUBINET_REPLAY=allow-cold");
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

  MissReport report(*replay, options.strict);
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (std::chrono::milliseconds pause(1000);
       poll(&input, 1, static_cast<int>(pause.count())) == 0;)
    pause = report.update();
  return report.finish() ? 1 : 0;
}

}  // namespace

Verb hold_verb() { return make_verb("hold", kHidden, hold_caches); }

}  // namespace cubinet
