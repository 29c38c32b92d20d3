// Says what a replay has supplied, and what its command has used and missed.
//
// It reports as things happen, since a server may run for weeks. Once the command has started, a
// full disk or a closed stream is no reason to end it or to lose its status, so nothing throws.
#pragma once

#include "cli/output.hpp"
#include "common/output/outputs.hpp"
#include "record/fleet/learner.hpp"
#include "record/misses.hpp"
#include "record/usage.hpp"

namespace cubinet {

struct RunReportOptions {
  bool strict = false;
  std::optional<Output> misses;   // JSON
  std::optional<Output> metrics;  // Prometheus's text format
  bool explains = false;          // whether to show the start's timeline
  Learner* learner = nullptr;     // which is given all that the command writes
};

class RunReport {
 public:
  RunReport(Replay& replay, RunReportOptions options);

  // Returns when to look again, so that looking takes a small share of one core.
  std::chrono::milliseconds update();
  // Returns whether the run has failed for its misses.
  bool finish();

 private:
  // Returns whether it could.
  bool collect(bool has_ended);
  void explain(bool has_ended);
  void write_files(bool has_ended) const;
  Json counts() const;
  Json recordings() const;
  std::string misses_text() const;
  std::string metrics_text() const;

  Replay& replay_;
  RunReportOptions options_;
  MissFinder finder_;
  std::optional<UsageWatcher> usage_;
  std::vector<Miss> misses_;
};

}  // namespace cubinet
