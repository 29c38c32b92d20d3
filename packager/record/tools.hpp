// The programs that JITs start even when they find their work done, and the scripts that stand in
// for them, so that a server needs no compiler.
#pragma once

#include "record/jit.hpp"
#include "record/workspace.hpp"

namespace cubinet {

// Within a workspace. Its name is no variable's, so no cache has it.
inline constexpr const char* kTools = "cubinet-tools";
// There, each compile that found no compiler leaves a file: its folder and command on one line,
// and then its CUDA source.
inline constexpr const char* kRefused = "cubinet-tools/refused";

// What this machine's compiler answers, or nothing if there is none.
std::vector<Answer> ask_compiler(const VersionQuery& compiler);

// Adds scripts to a plan. Paths in `environment` start with root_placeholder().
class Tools {
 public:
  Tools(WorkspacePlan& plan, Environment& environment);

  // A script that gives the recorded answers, and hands all else to the real compiler.
  void add_compiler(const VersionQuery& compiler, const std::vector<Answer>& answers);
  // A script that does nothing in a folder whose ninja_inputs() are the recorded ones, and runs
  // Ninja anywhere else. The keys are folders in the workspace.
  void add_ninja(const std::map<std::string, std::string>& inputs);

 private:
  std::string add_script(const std::string& path, const std::string& body);

  WorkspacePlan& plan_;
  Environment& environment_;
};

}  // namespace cubinet
