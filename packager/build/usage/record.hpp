// What a workload asked of a kernel set, and the variants that would serve it.
#pragma once

#include <map>
#include <set>

#include "format/records.hpp"

namespace cubinet {

class UsageRecord {
 public:
  // Reads the lines about one set. Throws if there are none, or if a file is no usage record.
  UsageRecord(const std::vector<std::string>& paths, const std::string& set);

  struct Match {
    std::set<std::string> keys;  // of the variants to keep
    std::vector<Variant> unmet;  // requests that none of them serves
  };
  Match match(const std::vector<Variant>& available) const;

 private:
  void read_line(std::string_view line, const std::string& set, const std::string& place);

  std::map<std::string, Variant> used_;  // each by key
  std::map<std::string, Variant> started_;
  std::map<std::string, Variant> missed_;
  std::set<std::string> other_sets_;
};

}  // namespace cubinet
