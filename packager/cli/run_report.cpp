#include "cli/run_report.hpp"

#include <algorithm>
#include <utility>

#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {

using std::chrono::milliseconds;

RunReport::RunReport(Replay& replay, RunReportOptions options)
    : replay_(replay), options_(std::move(options)), finder_(replay) {
  if (options_.misses || options_.metrics) usage_.emplace(replay.supply(), replay.folder().root());
  write_files(false);
}

milliseconds RunReport::update() {
  const auto start = std::chrono::steady_clock::now();
  if (!collect(false)) return milliseconds(60'000);
  const auto pause =
      std::chrono::ceil<milliseconds>(200 * (std::chrono::steady_clock::now() - start));
  // Other nodes wait for what is learned, and a user for the timeline.
  const int longest = options_.explains ? 2'000 : options_.learner != nullptr ? 10'000 : 600'000;
  return std::clamp(pause, milliseconds(1000), milliseconds(longest));
}

bool RunReport::finish() {
  const bool is_whole = collect(true);
  if (misses_.empty()) return options_.strict && !is_whole;
  std::string advice;
  if (options_.learner == nullptr && std::ranges::any_of(misses_, &Miss::is_recordable))
    advice = " Extend it with `cubinet record --base`.";
  if (!std::ranges::all_of(misses_, &Miss::is_recordable))
    advice += " For work outside the known caches, record with --folder, or build ahead of time.";
  say(fmt::format("{} not in the recording{}.{}",
                  counted(misses_.size(), "entry was", "entries were"),
                  options_.strict ? ", so this strict run has failed" : "", advice));
  return options_.strict;
}

bool RunReport::collect(bool has_ended) {
  try {
    // First, because the scan opens files too.
    bool has_news = usage_ && usage_->update();
    const std::vector<Finding> findings = replay_.scanner().next(has_ended);
    for (Miss& miss : finder_.next(findings, has_ended)) {
      say("miss: " + miss.text());
      misses_.push_back(std::move(miss));
      has_news = true;
    }
    explain(has_ended);
    if (options_.learner != nullptr) {
      options_.learner->update(findings);
      if (has_ended) options_.learner->finish();
    }
    if (has_news || has_ended) write_files(has_ended);
    return true;
  } catch (const std::exception& error) {
    warn(error.what());
    return false;
  }
}

void RunReport::explain(bool has_ended) {
  const Timeline& timeline = replay_.events().timeline();
  if (!options_.explains || !(has_ended || timeline.is_complete())) return;
  options_.explains = false;
  for (const std::string& line : timeline.lines()) say(line);
}

void RunReport::write_files(bool has_ended) const {
  // A stream cannot be rewritten, so it gets its text once, at the end.
  const auto is_due = [&](const std::optional<Output>& file) {
    return file && (has_ended || !file->is_stream());
  };
  if (is_due(options_.misses)) options_.misses->write(misses_text());
  if (is_due(options_.metrics)) options_.metrics->write(metrics_text());
}

Json RunReport::counts() const {
  std::map<std::string, size_t> missed;
  for (const Miss& miss : misses_) ++missed[miss.jit];
  auto jits = usage_->counts();
  for (const auto& [jit, count] : missed) jits[jit];
  Json all = Json::object();
  for (const auto& [jit, count] : jits) {
    all[jit] = {{"supplied", count.supplied},
                {"used", usage_->is_complete() ? Json(count.used) : Json()},
                {"missed", missed[jit]}};
  }
  return all;
}

Json RunReport::recordings() const {
  Json all = Json::array();
  const Archive* last = nullptr;
  for (const FittingPart& part : replay_.fit().parts) {
    if (std::exchange(last, part.archive.get()) == part.archive.get()) continue;
    all.push_back({{"name", last->set().name}, {"digest", to_hex(last->digest())}});
  }
  return all;
}

std::string RunReport::misses_text() const {
  Json misses = Json::array();
  for (const Miss& miss : misses_) {
    misses.push_back(
        {{"jit", miss.jit}, {"kind", miss.kind}, {"kernel", miss.kernel}, {"reason", miss.reason}});
  }
  Json skipped = Json::array();
  for (const Skipped& each : replay_.fit().skipped)
    skipped.push_back({{"archive", each.archive}, {"jits", each.jits}, {"reason", each.reason}});
  return json_text({{"misses", misses},
                    {"skipped", skipped},
                    {"jits", counts()},
                    {"recordings", recordings()},
                    {"used", usage_->is_complete() ? Json(usage_->used()) : Json()}});
}

std::string RunReport::metrics_text() const {
  std::string text;
  const auto declare = [&](const std::string& name, const char* help) {
    text += fmt::format("# HELP cubinet_{0} {1}\n# TYPE cubinet_{0} gauge\n", name, help);
  };
  const Json jits = counts();
  for (const auto& [count, help] :
       {std::pair{"supplied", "Entries that recordings have supplied."},
        {"used", "Supplied entries that the command has opened."},
        {"missed", "Entries that the command has compiled or tuned."}}) {
    declare(fmt::format("entries_{}", count), help);
    for (const auto& [jit, values] : jits.items()) {
      if (values[count].is_null() || !is_identifier(jit)) continue;
      text +=
          fmt::format("cubinet_entries_{}{{jit=\"{}\"}} {}\n", count, jit, values[count].dump());
    }
  }
  declare("recordings", "Recordings of which a part is in use.");
  text += fmt::format("cubinet_recordings {}\n", recordings().size());
  declare("skipped", "Sources, recordings and parts that were skipped with a warning.");
  return text + fmt::format("cubinet_skipped {}\n", replay_.fit().surprises().size());
}

}  // namespace cubinet
