#include "build/compilers/nvcc/launcher.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "build/compilers/tools.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

using namespace std::chrono_literals;

constexpr auto kCheckEvery = 1s;
// sccache sets no limit on a write, and keeps the compile waiting for it.
constexpr auto kLongestWrite = 10s;
// Storage is slow once its requests have taken this long on average, after the allowance.
constexpr double kSlowSeconds = 1;
constexpr double kAllowanceSeconds = 5;

double total_of(const nlohmann::json& by_language) {
  double total = 0;
  for (const nlohmann::json& count : by_language.at("counts")) total += count.get<double>();
  return total;
}

double seconds_of(const nlohmann::json& duration) {
  return duration.at("secs").get<double>() + 1e-9 * duration.at("nanos").get<double>();
}

}  // namespace

// Once and alone: several first calls at a time would each start an sccache server.
Launcher::Launcher(fs::path program, const Command& trial)
    : program_(std::move(program)), environment_(trial.environment) {
  Command command = trial;
  command.arguments.insert(command.arguments.begin(), program_);
  const Outcome outcome = cubinet::run(command);
  if (dropped_for(outcome)) return;
  if (!outcome.succeeded()) {
    stop("the launcher {} cannot run nvcc. Check its settings, or build without --launcher.\n{}",
         program_.string(), outcome.log);
  }
  if (is_sccache()) start_ = counters_since({});
}

// A short build may end between two checks.
Launcher::~Launcher() {
  try {
    checked_ = {};
    check_storage();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it was interrupted
  }
}

Outcome Launcher::run(Command command) {
  command.arguments.insert(command.arguments.begin(), program_);
  command.is_wanted = [&] {
    check_storage();
    return in_use();
  };
  Outcome outcome = run_tool(command);
  if (!outcome.succeeded() && (!in_use() || dropped_for(outcome))) throw LauncherDropped{};
  return outcome;
}

// sccache marks its own errors, as against the compiler's.
bool Launcher::dropped_for(const Outcome& outcome) {
  constexpr std::string_view kMark = "sccache: error: ";
  const size_t at = outcome.log.find(kMark);
  if (outcome.succeeded() || at == std::string::npos) return false;
  const std::string rest = outcome.log.substr(at + kMark.size());
  drop(fmt::format("sccache or its storage is down ({})", rest.substr(0, rest.find('\n'))));
  return true;
}

void Launcher::drop(const std::string& cause) {
  in_use_ = false;
  if (warned_.exchange(true)) return;
  warn(cause + ", so this build goes on without it. Check the storage, and sccache's settings.");
}

std::optional<Launcher::Counters> Launcher::counters_since(const Counters& start) const {
  const Outcome outcome =
      cubinet::run({{program_, "--show-stats", "--stats-format=json"}, environment_, {}, 10s});
  try {
    // SCCACHE_LOG puts lines before it.
    const std::vector<std::string> lines = split(outcome.log, "\n");
    const auto stats = nlohmann::json::parse(lines.empty() ? "" : lines.back()).at("stats");
    const auto count = [&](const char* name) { return stats.at(name).get<double>(); };
    return Counters{total_of(stats.at("cache_hits")) - start.hits,
                    total_of(stats.at("cache_misses")) - start.misses,
                    count("cache_writes") - start.writes,
                    count("cache_write_errors") - start.failed_writes,
                    count("cache_timeouts") + count("cache_read_errors") - start.failed_reads,
                    seconds_of(stats.at("cache_read_hit_duration")) +
                        seconds_of(stats.at("cache_write_duration")) - start.seconds};
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

void Launcher::check_storage() {
  const std::unique_lock lock(checking_, std::try_to_lock);
  if (!lock || !start_ || !in_use() || Clock::now() < checked_ + kCheckEvery) return;
  const std::optional<Counters> now = counters_since(*start_);
  const Clock::time_point previous = std::exchange(checked_, Clock::now());
  if (!now) return;
  // Checks pause while no compile runs, and a write is not to blame for that time.
  const double ended = now->writes + now->failed_writes;
  if (std::exchange(ended_writes_, ended) != ended || ended >= now->misses ||
      checked_ > previous + kLongestWrite / 2) {
    progressed_ = checked_;
  }

  const double requests = now->hits + now->writes;
  if (now->failed_reads > 0 || checked_ > progressed_ + kLongestWrite) {
    drop("sccache's storage does not answer");
  } else if (requests > 0 && now->seconds > kAllowanceSeconds + kSlowSeconds * requests) {
    drop(fmt::format("sccache's storage is slow ({:.1f} s for each request)",
                     now->seconds / requests));
  } else if (now->failed_writes > 0 && !warned_.exchange(true)) {
    // Storage that may only be read looks the same, and that still gives hits.
    warn(
        "sccache's storage is down or read-only, so what this build compiles is not shared. Check "
        "the storage, and sccache's settings.");
  }
}

}  // namespace cubinet
