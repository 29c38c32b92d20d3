// Where the time of a start went, for `run --explain`. Each of the command's processes says what it
// begins to do and when. They take turns for the most part, so the latest word counts.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cubinet {

class Timeline {
 public:
  // Seconds since 1970, which all processes agree on.
  static double now();

  // An empty label ends what the process was doing.
  void begin(double time, const std::string& process, const std::string& label);
  void note(const std::string& text) {
    if (std::ranges::count(notes_, text) == 0) notes_.push_back(text);
  }
  // A server's start ends when it listens.
  void listen(double time) { listens_ = listens_.value_or(time); }
  bool is_complete() const { return listens_.has_value(); }

  // From the first phase until the server listened, or else until now.
  std::vector<std::string> lines() const;

 private:
  std::multimap<double, std::pair<std::string, std::string>> marks_;  // a process and its label
  std::vector<std::string> notes_;
  std::optional<double> listens_;
};

}  // namespace cubinet
