#pragma once

#include <optional>
#include <string>
#include <vector>

#include "select/target.hpp"
#include "system/process.hpp"

namespace cubinet {

struct ToolchainOptions {
  std::string nvcc;           // default: CUDA_HOME, CUDA_PATH, PATH, /usr/local/cuda
  std::string host_compiler;  // default: gcc on PATH
  std::string launcher;
  unsigned timeout_seconds = 1800;
};

// nvcc and the host compiler that preprocesses for it.
class Toolchain {
 public:
  // Throws, naming the fix, if either is missing or does not run.
  explicit Toolchain(const ToolchainOptions& options);

  const fs::path& nvcc() const { return nvcc_; }
  const fs::path& host_compiler() const { return host_compiler_; }
  uint32_t version() const { return version_; }
  const std::string& release() const { return release_; }  // "13.0.88"
  const std::string& host_version() const { return host_version_; }

  // With the content of these files and the versions, they tell one toolchain from any other.
  const std::vector<fs::path>& binaries() const { return binaries_; }
  const std::string& host_macros() const { return host_macros_; }
  // What nvcc hands its tools when asked for nothing, which shows a wrapper's additions.
  const std::string& implied_options() const { return implied_options_; }

  // Keep the date and the toolkit's location out of what the preprocessor writes.
  std::vector<std::string> reproducible_flags() const;

  // System headers are named "<n>/relative/path", wherever the toolchain is installed.
  std::optional<std::string> system_name(const fs::path& path) const;
  std::optional<fs::path> system_path(std::string_view name) const;
  bool has_system_header(const std::string& name) const;

  // Runs nvcc in `folder`, with an environment that cannot change its output.
  Outcome run_nvcc(std::vector<std::string> arguments, const fs::path& folder,
                   bool through_launcher = false) const;
  // The same for arguments that turn PTX into a cubin, through the launcher if there is one.
  Outcome run_ptxas(std::vector<std::string> nvcc_arguments, const fs::path& folder) const;
  bool has_launcher() const { return launcher_.has_value(); }

  // Throws with nvcc's own words if it cannot build for the target with these flags.
  void probe(const Target& target, const std::vector<std::string>& flags) const;

  // Finds an optional tool such as nvdisasm, or throws with where it looked and the package.
  fs::path tool(const std::string& name) const;

 private:
  void inspect_host_compiler(const fs::path& folder);
  void inspect_nvcc(const fs::path& folder);
  Command command(std::vector<std::string> arguments, const fs::path& folder,
                  bool through_launcher = false) const;

  fs::path nvcc_;
  fs::path host_compiler_;
  fs::path tools_folder_;
  fs::path ptxas_;
  std::optional<fs::path> launcher_;
  std::chrono::seconds timeout_;
  uint32_t version_ = 0;
  std::string release_;
  std::string host_version_;
  std::string host_macros_;
  std::string implied_options_;
  std::vector<fs::path> binaries_;
  std::vector<fs::path> system_folders_;
};

}  // namespace cubinet
