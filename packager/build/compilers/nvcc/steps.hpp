// The steps of a compile: a source through the preprocessor, a batch of variants to PTX, and one
// variant's PTX to a cubin.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "build/compilers/nvcc/generated.hpp"
#include "build/compilers/nvcc/preprocessed.hpp"
#include "build/compilers/nvcc/toolchain.hpp"

namespace cubinet {

struct Translation {
  std::shared_ptr<const PtxModule> module;
  std::vector<std::vector<Compiled>> kernels;  // symbols, constants and types, for each instance
  std::vector<std::string> reads;              // every file the compiler read, by its portable name
  std::string log;
};

// Whether a kernel that was compiled in a batch has the code that it would have alone.
bool stands_alone(const PtxModule& module, const std::vector<Compiled>& kernels,
                  const std::vector<std::string>& realigned);

// These throw CompileFailure.
Preprocessed preprocess(const Toolchain& toolchain, const Recipe& recipe);
// `peak_memory` is set either way.
Translation translate(const Toolchain& toolchain, const Recipe& recipe,
                      std::span<const Instance> instances, uint64_t& peak_memory);
std::string ptx_of(const Recipe& recipe, const PtxModule& module,
                   const std::vector<Compiled>& kernels);
// PTX is assembled too, to prove it and to learn its layout. Warnings are added to `log`.
Artifact assemble(const Toolchain& toolchain, const Recipe& recipe, const PtxModule& module,
                  const std::vector<Compiled>& kernels, std::string& log);

}  // namespace cubinet
