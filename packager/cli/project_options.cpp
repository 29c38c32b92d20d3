#include "cli/project_options.hpp"

#include <fmt/ranges.h>
#include <strings.h>

#include <set>

#include "cli/common_options.hpp"
#include "common/system/text.hpp"
#include "load/driver.hpp"

namespace cubinet {
namespace {

std::set<int> native_capabilities() {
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

}  // namespace

void ToolOptions::declare(OptionList& list) {
  list.add("--nvcc", toolchain.nvcc, "Default: from CUDA_HOME, CUDA_PATH, PATH or /usr/local/cuda");
  list.add("--host-compiler", toolchain.host_compiler,
           "The compiler that preprocesses for nvcc. Default: gcc");
  list.add("--pass-env", toolchain.variables,
           "Environment variables that the compilers need, by name")
      .comma_separated();
  list.add("--cuda-include-dir", toolchain.cuda_include_dirs,
           "CUDA's headers, if they are not beside nvcc; may be repeated");
  add_cache_dir(list, cache_dir);
}

void ManifestOptions::declare(OptionList& list) {
  list.add("manifest", path, "The JSON manifest").required();
  list.add("-I,--include-dir", additions.include_dirs, "Adds to include_dirs; may be repeated");
  list.add("--external-include-dir", additions.external_include_dirs,
           "Adds to external_include_dirs; may be repeated");
  list.add("-D,--define", additions.defines, "NAME=VALUE: adds to defines; may be repeated");
}

void CompileOptions::declare(OptionList& list) {
  manifest.declare(list);
  list.add("--targets", targets, "Replaces the manifest's: \"sm_90a,compute_80\", \"9.0a;8.0+PTX\"")
      .may_be_empty();
  list.add("--profile", profile, "Default: release").one_of({"release", "debug"});
  list.add("--timeout", tools.toolchain.timeout_seconds,
           "Seconds after which a compiler counts as hung. Default: 1800")
      .at_most(1'000'000);
  add_usage(list, usage);
  tools.declare(list);
  list.add("--python", tools.toolchain.python, "The Python that has Triton. Default: python3");
}

void CompileOptions::declare_shard(OptionList& list) {
  list.add("--shard", shard, "I/N: only part I of N, counting from 1").may_be_empty();
}

ProjectOptions CompileOptions::for_pipeline() const {
  ProjectOptions options{manifest.path,
                         tools.cache_dir,
                         {{}, profile == "debug"},
                         tools.toolchain,
                         manifest.additions};
  std::vector<std::string> named = split(fmt::format("{}", fmt::join(targets, " ")), " ,;\t\r\n");
  const bool native = std::erase_if(named, [](const std::string& token) {
                        return strcasecmp(token.c_str(), "native") == 0;
                      }) > 0;
  if (native) options.work.native = native_capabilities();
  if (native ? !named.empty() : !targets.empty())
    options.work.targets = parse_targets(fmt::format("{}", fmt::join(named, " ")));
  options.usage = usage;
  if (shard) options.shard = parse_shard(*shard);
  return options;
}

std::vector<fs::path> inputs_of(const Manifest& manifest, const std::vector<Sources>& sources) {
  std::set<fs::path> inputs{manifest.path};
  for (const Sources& each : sources) {
    for (const auto& [path, digest] : each.closure()) inputs.insert(path);
  }
  return {inputs.begin(), inputs.end()};
}

}  // namespace cubinet
