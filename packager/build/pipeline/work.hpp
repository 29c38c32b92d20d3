// A manifest, expanded into the artifacts that one build makes.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "build/compilers/compiler.hpp"

namespace cubinet {

struct WorkOptions {
  std::vector<Target> targets;  // if there are none, nor `native`, the manifest's
  bool debug = false;
  std::set<int> native;  // the capabilities of this machine's GPUs, if they are asked for
};

// One compile. Variants that differ only in parameters that the code does not use share it.
struct Item {
  Instance instance;
  std::vector<const Params*> variants;
};

// Variants of one manifest entry, or of one module, that can be compiled in a batch.
struct Unit {
  const KernelSpec* kernel = nullptr;      // the first of `members`
  std::vector<const KernelSpec*> members;  // in the order of each instance's kernels
  Compiler* compiler = nullptr;
  Recipe recipe;
  std::vector<Item> items;

  Variant variant(const Params& params) const {
    return {kernel->name, kernel->implementation, params};
  }
  std::string label(const Item& item) const { return variant(*item.variants[0]).label(); }
};

using Compilers = std::map<CompilerKind, std::unique_ptr<Compiler>>;

// Those that the manifest has variants for.
Compilers find_compilers(const Manifest& manifest, const CompilerContext& context);

// Says on stderr which entries the toolkit skips. Throws if nothing is left.
std::vector<Unit> expand_work(const Manifest& manifest, const std::vector<Sources>& sources,
                              const WorkOptions& options, const Compilers& compilers);

}  // namespace cubinet
