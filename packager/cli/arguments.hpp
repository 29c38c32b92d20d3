// From what was typed to what the pipeline takes.
#pragma once

#include <fmt/ranges.h>
#include <strings.h>

#include <set>

#include "build/pipeline/project.hpp"
#include "cli/verbs.hpp"
#include "common/system/text.hpp"
#include "load/driver.hpp"

namespace cubinet {

inline std::set<int> native_capabilities() {
  std::set<int> capabilities;
  try {
    const Driver& driver = Driver::get();
    capabilities.insert(driver.describe(0).capability);
    for (int ordinal = 1; ordinal < driver.device_count(); ++ordinal)
      capabilities.insert(driver.describe(ordinal).capability);
  } catch (const Error& error) {
    stop("--targets native found no GPU; name the targets instead, as in sm_90a. {}", error.what());
  }
  return capabilities;
}

inline Additions additions_of(const ProjectArguments& arguments) {
  return {arguments.include_dirs, arguments.external_include_dirs, arguments.defines};
}

inline ProjectOptions project_options(const ProjectArguments& arguments) {
  ProjectOptions options{
      arguments.manifest,
      arguments.tools.cache_dir,
      {{}, arguments.profile == "debug"},
      {arguments.tools.nvcc, arguments.tools.host_compiler, arguments.launcher, arguments.timeout,
       arguments.tools.variables, arguments.tools.cuda_include_dirs, arguments.python},
      additions_of(arguments)};
  std::vector<std::string> targets =
      split(fmt::format("{}", fmt::join(arguments.targets, " ")), " ,;\t\r\n");
  const bool native = std::erase_if(targets, [](const std::string& token) {
                        return strcasecmp(token.c_str(), "native") == 0;
                      }) > 0;
  if (native) options.work.native = native_capabilities();
  if (native ? !targets.empty() : !arguments.targets.empty())
    options.work.targets = parse_targets(fmt::format("{}", fmt::join(targets, " ")));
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
