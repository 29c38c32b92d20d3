// What `nvcc --dryrun` prints: the variables that nvcc would set, and the commands that it would
// run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/system/text.hpp"

namespace cubinet {

struct DryRun {
  explicit DryRun(std::string_view log) {
    constexpr std::string_view kMark = "#$ ";
    for (const std::string& line : split(log, "\n")) {
      if (!line.starts_with(kMark)) {
        remarks += line + '\n';
        continue;
      }
      const std::string text = line.substr(kMark.size());
      const size_t equals = text.find('=');
      if (equals != std::string::npos && is_identifier(text.substr(0, equals))) {
        variables[text.substr(0, equals)] = text.substr(equals + 1);
      } else {
        commands.push_back(text);
      }
    }
  }

  std::map<std::string, std::string> variables;
  std::vector<std::string> commands;  // for a shell
  std::string remarks;                // such as warnings about the options
};

}  // namespace cubinet
