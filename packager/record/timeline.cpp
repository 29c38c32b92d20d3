#include "record/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

namespace cubinet {
namespace {

constexpr int kBarWidth = 40;
// A phase that is shorter than this share of the whole is counted with the one before it.
constexpr double kLeastShare = 0.01;

struct Phase {
  double start;
  std::string label;
};

// Joins neighbours of one label, and drops each phase that is shorter than `least`.
std::vector<Phase> simplified(const std::vector<Phase>& phases, double end, double least) {
  std::vector<Phase> kept;
  for (size_t i = 0; i < phases.size(); ++i) {
    const double took = (i + 1 < phases.size() ? phases[i + 1].start : end) - phases[i].start;
    if (kept.empty() || (took >= least && phases[i].label != kept.back().label))
      kept.push_back(phases[i]);
  }
  return kept;
}

}  // namespace

double Timeline::now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void Timeline::begin(double time, const std::string& process, const std::string& label) {
  marks_.emplace(time, std::pair(process, label));
}

std::vector<std::string> Timeline::lines() const {
  const double end = listens_.value_or(now());
  std::vector<Phase> phases;
  std::vector<std::pair<std::string, std::string>> busy;  // the latest last
  for (const auto& [time, mark] : marks_) {
    if (time > end) break;
    const std::string& process = mark.first;
    std::erase_if(busy, [&](const auto& each) { return each.first == process; });
    if (!mark.second.empty()) busy.push_back(mark);
    phases.push_back({time, busy.empty() ? "other work" : busy.back().second});
  }
  if (phases.empty()) return {};
  const double start = phases[0].start;
  const double whole = std::max(end - start, 1e-3);
  // Many short imports make one phase, so only the shortest gaps go at first.
  for (const double share : {0.0, kLeastShare / 10, kLeastShare})
    phases = simplified(phases, end, share * whole);

  std::vector<std::string> lines{
      fmt::format("the {} after {:.1f} s:", listens_ ? "server listens" : "command ended", whole)};
  for (size_t i = 0; i < phases.size(); ++i) {
    const double from = phases[i].start - start;
    const double to = (i + 1 < phases.size() ? phases[i + 1].start : end) - start;
    const long left = std::min<long>(std::lround(from / whole * kBarWidth), kBarWidth - 1);
    const long width = std::max(std::lround(to / whole * kBarWidth) - left, 1L);
    lines.push_back(fmt::format("{:6.1f} s |{:{}}| {}", to - from,
                                std::string(left, ' ') + std::string(width, '#'), kBarWidth,
                                phases[i].label));
  }
  lines.insert(lines.end(), notes_.begin(), notes_.end());
  return lines;
}

}  // namespace cubinet
