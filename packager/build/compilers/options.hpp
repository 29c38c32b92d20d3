#pragma once

#include <string>
#include <vector>

namespace cubinet {

// How the command line asks for compilers to be found and run. Every compiler gets the whole of it,
// and reads its own fields. An empty field means the default.
struct ToolchainOptions {
  std::string nvcc;           // default: CUDA_HOME, CUDA_PATH, PATH, /usr/local/cuda
  std::string host_compiler;  // default: gcc on PATH
  std::string launcher;
  unsigned timeout_seconds = 1800;
  std::vector<std::string> variables;          // of the environment, for the compilers to see
  std::vector<std::string> cuda_include_dirs;  // for headers that are not beside nvcc
  std::string python;                          // that has Triton; default: python3 on PATH
};

}  // namespace cubinet
