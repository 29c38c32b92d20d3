// From what was typed to what the pipeline takes.
#pragma once

#include <set>

#include "cli/verbs.hpp"
#include "pipeline/project.hpp"

namespace cubinet {

inline ProjectOptions project_options(const ProjectArguments& arguments) {
  ProjectOptions options{
      arguments.manifest,
      arguments.tools.cache_dir,
      {{}, arguments.profile == "debug"},
      {arguments.tools.nvcc, arguments.tools.host_compiler, arguments.launcher, arguments.timeout}};
  if (!arguments.targets.empty()) {
    options.work.targets = parse_targets(fmt::format("{}", fmt::join(arguments.targets, " ")));
  }
  options.usage = arguments.usage;
  if (arguments.shard) options.shard = parse_shard(*arguments.shard);
  return options;
}

// The files that no output may replace.
inline std::vector<fs::path> inputs_of(const Manifest& manifest,
                                       const std::vector<Sources>& sources) {
  std::set<fs::path> inputs{manifest.path};
  for (const Sources& each : sources) {
    for (const auto& [path, digest] : each.closure()) inputs.insert(path);
  }
  return {inputs.begin(), inputs.end()};
}

}  // namespace cubinet
