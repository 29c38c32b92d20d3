#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "build/compilers/nvcc/launcher.hpp"
#include "build/compilers/options.hpp"
#include "common/system/process.hpp"
#include "select/target.hpp"

namespace cubinet {

// nvcc and the host compiler that preprocesses for it. Every run of either goes through this class,
// which fixes their environment and knows what identifies them for the cache's keys. It also names
// system headers without their install paths, so that two machines can share results.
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
  // NAME=VALUE, for each of the options' variables that is set.
  const std::vector<std::string>& passed_variables() const { return passed_variables_; }
  // How the host compiler runs its preprocessor, which shows a wrapper's additions.
  const std::string& host_setup() const { return host_setup_; }
  // What nvcc hands its tools when asked for nothing, which shows a wrapper's additions.
  const std::string& implied_options() const { return implied_options_; }

  // Keep the date and the toolkit's location out of what the preprocessor writes.
  std::vector<std::string> reproducible_flags() const;

  // System headers are named "<n>/relative/path", wherever the toolchain is installed.
  std::optional<std::string> system_name(const fs::path& path) const;
  std::optional<fs::path> system_path(std::string_view name) const;
  std::vector<std::string> system_folder_names() const;
  std::optional<fs::path> system_header(const std::string& included) const;

  // Runs nvcc in `folder`, with an environment that cannot change its output.
  Outcome run_nvcc(std::vector<std::string> arguments, const fs::path& folder) const;
  // The same for arguments that turn a source into PTX, and PTX into a cubin. These go through the
  // launcher if there is one, and may then throw LauncherDropped.
  Outcome run_front_end(std::vector<std::string> arguments, const fs::path& folder) const;
  Outcome run_ptxas(std::vector<std::string> arguments, const fs::path& folder) const;
  bool has_launcher() const { return launcher_ && launcher_->in_use(); }

  // A probe checks the options alone; or compiles too; or compiles with CCCL's headers.
  enum class Depth : uint8_t { options, compile, libraries };
  // Throws, naming the part at fault, if nvcc cannot build for the target with these flags.
  void probe(const Target& target, const std::vector<std::string>& flags,
             Depth depth = Depth::libraries) const;
  // Throws as a probe would, if a compiler's log says that the toolkit's parts do not match.
  void stop_if_mixed(const std::string& log) const;

  // Finds an optional tool such as nvdisasm, or throws with where it looked and the package.
  fs::path tool(const std::string& name) const;

 private:
  void inspect_host_compiler(const fs::path& folder);
  void inspect_nvcc(const fs::path& folder);
  void add_cuda_headers(std::vector<fs::path> folders);
  // A line for each, with its version and place.
  std::string parts() const;
  [[noreturn]] void mismatched(const std::string& log) const;
  std::vector<std::string> nvcc_words(std::vector<std::string> arguments) const;
  Command command(std::vector<std::string> arguments, const fs::path& folder,
                  bool through_launcher = false) const;

  fs::path nvcc_;
  fs::path host_compiler_;
  fs::path tools_folder_;
  fs::path cicc_;
  fs::path ptxas_;
  std::unique_ptr<Launcher> launcher_;
  std::chrono::seconds timeout_;
  uint32_t version_ = 0;
  std::string release_;
  std::string host_version_;
  std::string host_macros_;
  std::string host_setup_;
  std::string implied_options_;
  std::vector<std::string> passed_variables_;
  std::vector<fs::path> added_folders_;
  std::vector<fs::path> binaries_;
  std::vector<fs::path> system_folders_;  // as the compiler spells them
  std::vector<fs::path> real_system_folders_;
};

}  // namespace cubinet
