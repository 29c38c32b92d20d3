// `cubinet hold`: for cubinet.replay(). Prints the variables as JSON, and keeps the caches until
// stdin is readable.
#include <poll.h>
#include <unistd.h>

#include "cli/replaying.hpp"
#include "cli/verbs.hpp"
#include "record/wording.hpp"

namespace cubinet {
namespace {

int hold_caches(const ReplayingOptions& options) {
  std::optional<Replay> replay;
  try {
    expect_existing(options);
    replay.emplace(replay_options(options.command, options.archives, options.trust));
    expect_a_part(replay->fit(), options.allow_cold, "set CUBINET_REPLAY=allow-cold");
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

  MissReport report(*replay, options);
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (std::chrono::milliseconds pause(1000);
       poll(&input, 1, static_cast<int>(pause.count())) == 0;)
    pause = report.update();
  return report.finish() ? 1 : 0;
}

}  // namespace

Verb hold_verb() { return make_verb("hold", kHidden, hold_caches); }

}  // namespace cubinet
