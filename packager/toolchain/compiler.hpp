// The two compile steps: a batch of variants to PTX, and one variant's PTX to a cubin.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "format/records.hpp"
#include "source/sources.hpp"
#include "toolchain/ptx.hpp"
#include "toolchain/toolchain.hpp"

namespace cubinet {

// What all variants in one generated source have in common.
struct Recipe {
  const Sources* sources = nullptr;
  Target target;
  std::map<std::string, std::string> defines;
  std::vector<std::string> flags;  // the profile's and the manifest's
  bool debug = false;
  bool line_info = false;  // such code cannot be sliced, so it is compiled one variant at a time
};

// What one variant adds: C++ expressions.
struct Instance {
  std::string entry;
  std::map<std::string, std::string> constants;
};

// A compiler's failure, as opposed to cubinet's or the machine's.
struct CompileFailure {
  std::string summary;
  std::string log;
};

struct Translation {
  std::shared_ptr<const PtxModule> module;
  std::vector<Compiled> kernels;   // symbol and constants, for each instance
  std::vector<std::string> reads;  // every file the compiler read, as it named them
  std::string log;
};

struct Artifact {
  Compiled compiled;
  std::string code;
  static void fields(auto& s, auto& io) { io(s.compiled, s.code); }
};

std::string generated_defines(const Recipe& recipe);
std::string generated_source(const Recipe& recipe, std::span<const Instance> instances);

// These throw CompileFailure. `peak_memory` is set either way.
Translation translate(const Toolchain& toolchain, const Recipe& recipe,
                      std::span<const Instance> instances, uint64_t& peak_memory);
std::string ptx_of(const Recipe& recipe, const PtxModule& module, const std::string& symbol);
// PTX is assembled too, to prove it and to learn its layout. Warnings are added to `log`.
Artifact assemble(const Toolchain& toolchain, const Recipe& recipe, const std::string& ptx,
                  const Compiled& kernel, std::string& log);

}  // namespace cubinet
