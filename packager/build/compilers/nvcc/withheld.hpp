// nvcc gets few of the user's variables, so that an archive does not depend on the shell that built
// it. Where one of the others would have changed the code, the build refuses and does not drop it.
#pragma once

#include "build/compilers/nvcc/toolchain.hpp"
#include "build/source/sources.hpp"

namespace cubinet {

class WithheldVariables {
 public:
  // Throws if a variable such as NVCC_APPEND_FLAGS holds a flag that shapes device code.
  WithheldVariables(const ToolchainOptions& options, const Toolchain& toolchain);

  // Each throws if CPATH or its like would supply another header than the build gets: for a name
  // that the sources spell, or for one of the system's files that a compile reads.
  void check_includes(const Sources& sources, Snapshot& snapshot) const;
  void check_reads(const std::vector<std::string>& files) const;

 private:
  void check_header(const std::string& name, const Sources* sources) const;

  const Toolchain& toolchain_;
  std::vector<std::pair<std::string, fs::path>> folders_;  // each with its variable
};

}  // namespace cubinet
