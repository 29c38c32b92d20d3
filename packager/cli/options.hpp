// The options that several verbs share.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/verbs.hpp"
#include "common/system/text.hpp"

namespace cubinet {

inline CLI::Validator size_value() {
  return {[](std::string& text) {
            const std::optional<uint64_t> size = parse_size(text);
            if (!size)
              return fmt::format("'{}' is not a size. Write, for example, 4096, 500M or 1.5G.",
                                 text);
            text = std::to_string(*size);
            return std::string();
          },
          "SIZE"};
}

inline void add_cache_dir(CLI::App& command, std::string& folder) {
  command.add_option("--cache-dir", folder, "Default: CUBINET_CACHE_DIR, else the XDG cache");
}

inline void add_tools(CLI::App& command, ToolArguments& tools) {
  command.add_option("--nvcc", tools.nvcc,
                     "Default: from CUDA_HOME, CUDA_PATH, PATH or /usr/local/cuda");
  command.add_option("--host-compiler", tools.host_compiler,
                     "The compiler that preprocesses for nvcc. Default: gcc");
  command
      .add_option("--pass-env", tools.variables,
                  "Environment variables that the compilers need, by name")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--cuda-include-dir", tools.cuda_include_dirs,
                  "CUDA's headers, if they are not beside nvcc; may be repeated")
      ->allow_extra_args(false);
  add_cache_dir(command, tools.cache_dir);
}

inline void add_usage(CLI::App& command, std::vector<std::string>& records) {
  command.add_option("--usage", records, "Only the variants in this usage record; may be repeated")
      ->allow_extra_args(false);
}

inline void add_manifest(CLI::App& command, ProjectArguments& project) {
  command.add_option("manifest", project.manifest, "The JSON manifest")->required();
  command
      .add_option("-I,--include-dir", project.include_dirs, "Adds to include_dirs; may be repeated")
      ->allow_extra_args(false);
  command
      .add_option("--external-include-dir", project.external_include_dirs,
                  "Adds to external_include_dirs; may be repeated")
      ->allow_extra_args(false);
  command
      .add_option("-D,--define", project.defines, "NAME=VALUE: adds to defines; may be repeated")
      ->allow_extra_args(false);
}

inline void add_project(CLI::App& command, ProjectArguments& project) {
  add_manifest(command, project);
  command
      .add_option("--targets", project.targets,
                  "Replaces the manifest's: \"sm_90a,compute_80\", \"9.0a;8.0+PTX\"")
      ->allow_extra_args(false);
  command.add_option("--profile", project.profile, "Default: release")
      ->check(CLI::IsMember({"release", "debug"}));
  command
      .add_option("--timeout", project.timeout,
                  "Seconds after which a compiler counts as hung. Default: 1800")
      ->check(CLI::Range(1, 1'000'000));
  add_usage(command, project.usage);
  add_tools(command, project.tools);
  command.add_option("--python", project.python, "The Python that has Triton. Default: python3");
}

inline CLI::Option* add_trust(CLI::App& command, std::vector<std::string>& files,
                              const std::string& effect = "Accept") {
  return command
      .add_option("--trust", files,
                  effect + " only archives signed by the key in this .pub file; may be repeated")
      ->allow_extra_args(false);
}

inline void add_start(CLI::App& command, StartArguments& start) {
  command.add_option("archives", start.archives, "Archives, or folders of them, in search order")
      ->required();
  command.add_option("--lock", start.lock, "Skip artifacts that are stale against this lock");
  add_trust(command, start.trust);
  command.add_option("--require", start.required, "Kernels that must be usable")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("--strict", start.strict, "Fail on any fallback");
  command.add_flag("--allow-debug", start.allow_debug, "Accept debug builds");
}

inline void add_force(CLI::App& command, bool& force) {
  command.add_flag("--force", force, "Replace a file that is not an earlier output of this kind");
}

inline void add_naming(CLI::App& command, NamingArguments& naming, const std::string& source) {
  command.add_option_function<std::string>(
      "--name", [&](const std::string& text) { naming.name = text; },
      "The set's name. Default: " + source);
  command.add_option_function<std::string>(
      "--version", [&](const std::string& text) { naming.version = text; }, "The set's version");
}

}  // namespace cubinet
