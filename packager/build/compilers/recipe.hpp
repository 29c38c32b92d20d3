// What a compiler is asked for, and what it gives.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "build/binary/ptx.hpp"
#include "build/source/sources.hpp"

namespace cubinet {

// What all variants in one batch have in common.
struct Recipe {
  const Sources* sources = nullptr;
  Target target;
  std::map<std::string, std::string> defines;
  std::vector<std::string> flags;
  bool debug = false;
  bool line_info = false;
};

// One kernel of a variant: the manifest's texts, with their placeholders filled in.
struct EntryPoint {
  std::string entry;
  std::map<std::string, std::string> constants;
  std::map<std::string, std::string> defines;  // unless they are the recipe's
  std::map<std::string, std::string> signature;
  std::map<std::string, std::string> options;
  auto operator<=>(const EntryPoint&) const = default;
};

// What one variant adds to a recipe: its kernel, or each kernel of its module.
using Instance = std::vector<EntryPoint>;

struct Artifact {
  std::vector<Compiled> kernels;  // in the instance's order
  std::string code;
  std::vector<Global> globals;
  static void fields(auto& s, auto& io) { io(s.kernels, s.code, s.globals); }
};

// A compiler's failure, as opposed to cubinet's or the machine's.
struct CompileFailure {
  std::string summary;
  std::string log;
};

}  // namespace cubinet
