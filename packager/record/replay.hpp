// JIT caches, filled from the recordings that fit this machine, and the variables that point at
// them. Recording is the same with fewer or no archives, followed by packing what was compiled.
#pragma once

#include "record/fit.hpp"
#include "record/scan.hpp"
#include "record/workspace.hpp"

namespace cubinet {

// Set for the command, to the folder of its caches. A process that finds it set leaves them alone.
inline constexpr const char* kReplayVariable = "CUBINET_CACHES";

struct ReplayOptions {
  std::vector<std::string> archives;
  std::vector<std::string> folders;  // variables of further caches
  std::optional<fs::path> interpreter;
  std::string cache_dir;
  Trust trust;
  bool recording = false;  // whether every JIT is configured, and not just those with a part
};

class Replay {
 public:
  explicit Replay(const ReplayOptions& options);

  fs::path cache_folder() const { return home_.parent_path(); }
  const Fit& fit() const { return fit_; }
  const std::vector<Jit>& jits() const { return jits_; }
  const Environment& environment() const { return environment_; }
  Installation& installation() { return installation_; }
  Workspace& workspace() { return *workspace_; }

  // The whole entries that the command has written so far, apart from those in `known`, which are
  // paths within the workspace.
  std::vector<Finding> compiled(const std::set<std::string>& known = {});

 private:
  void fill(bool recording);
  bool has_part(const Jit& jit) const;
  void link_steadily(const Jit& jit);

  fs::path home_;
  Store store_;
  Installation installation_;
  Fit fit_;
  std::vector<Jit> jits_;
  Environment environment_;
  std::optional<Workspace> workspace_;
  std::optional<OwnFolder> links_;
};

}  // namespace cubinet
