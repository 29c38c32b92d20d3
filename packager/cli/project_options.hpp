// The options of the verbs that read a manifest, and how they become what the pipeline takes.
#pragma once

#include "build/pipeline/project.hpp"
#include "cli/option_list.hpp"

namespace cubinet {

// Where the compilers and the cache are.
struct ToolOptions {
  ToolchainOptions toolchain;
  std::string cache_dir;

  void declare(OptionList& list);
};

// A manifest, and what the command line adds to it.
struct ManifestOptions {
  std::string path;
  Additions additions;

  void declare(OptionList& list);
};

// Which of a manifest's artifacts to compile, and how.
struct CompileOptions {
  ManifestOptions manifest;
  ToolOptions tools;
  std::vector<std::string> targets;
  std::vector<std::string> usage;
  std::string profile = "release";
  std::optional<std::string> shard;

  void declare(OptionList& list);
  void declare_shard(OptionList& list);
  // Asks the driver, if a target is "native".
  ProjectOptions for_pipeline() const;
};

// The files that no output may replace.
std::vector<fs::path> inputs_of(const Manifest& manifest, const std::vector<Sources>& sources);

}  // namespace cubinet
