// Targets and toolkit versions, as people type them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "select/target.hpp"

namespace cubinet {

// Reads nvcc's, PyTorch's and CMake's spellings, separated by spaces, commas or semicolons.
// The result is sorted and has no repeats. Throws on a token it cannot read.
std::vector<Target> parse_targets(std::string_view text);

// A floor such as ">=80" or ">=8.0", or a list of targets.
TargetRule parse_target_rule(std::string_view text);

// "9.0", "90" or "sm_90".
int parse_capability(std::string_view text);
// "13.0" or "13".
uint32_t parse_version(std::string_view text);

// Conditions that must all hold, such as ">=12.8, !=13.0".
class VersionRule {
 public:
  VersionRule() = default;
  explicit VersionRule(std::string text);
  bool allows(uint32_t version) const;
  const std::string& text() const { return text_; }

 private:
  struct Condition {
    std::string comparison;
    uint32_t version;
    bool major_only;
  };
  std::string text_;
  std::vector<Condition> conditions_;
};

}  // namespace cubinet
