// A JIT compiler, as a recording sees it: the variable that points at its cache, the packages that
// the cache depends on, and rules that name its files. The rows are in jits/.
//
// A row does not have to know a cache's layout. A file that no rule matches is recorded all the
// same, and is a miss if it appears in a replay. Rules group files into entries, give those names
// for people, and mark the few files that are by-products or must stay on their machine.
#pragma once

#include "common/system/child.hpp"
#include "record/installation.hpp"

namespace cubinet {

struct Jit;

// An entry that a command has written into a cache.
struct Finding {
  const Jit* jit = nullptr;
  fs::path file;     // where its first file lies
  CacheEntry entry;  // its files have paths, and nothing else yet
  bool needs_this_cpu = false;
  std::string bound;     // why it will be found only at this machine's paths, if so
  std::string unusable;  // why no replay could use it, if so
};

// Names an entry, from its files. Returns false if the JIT has not finished writing it.
using Describe = bool (*)(Finding& finding, Installation& installation);

// The first rule that matches a file decides. In `pattern`, which sees "/" and the path, "*"
// matches "/" too.
struct Rule {
  std::string pattern;
  std::string kind;
  Describe describe = nullptr;
  // Files that belong with this one, relative to the folder `depth` levels above it.
  std::vector<std::string> companions;
  int depth = 1;
};

// The kind of a file that a JIT writes without compiling anything. It is recorded, but is no miss.
inline constexpr const char* kData = "data";
// The kind of a file that is not recorded: a lock, work in progress, or a fact of one machine.
inline constexpr const char* kLocal = "";

// Python, as the compiler of its bytecode. A recording that has no other part is of no use.
inline constexpr const char* kBytecodeJit = "python";

struct Jit {
  std::string name;
  std::string variable;  // which points it at its cache
  // What its entries depend on, apart from the GPU and the processor. Its own package is first.
  std::vector<std::string> requirements;
  std::vector<Rule> rules;

  // Sets further variables, in the same way for recording and for replaying.
  void (*configure)(Environment& environment, Installation& installation) = nullptr;
  // For a JIT that hashes paths into the names of its entries' folders: the names that it could
  // give this entry's folder here. None keeps the recorded one.
  std::vector<std::string> (*rename)(const CacheEntry& entry, Installation& installation) = nullptr;
  // Describes a CUDA source that could not be compiled for want of nvcc.
  void (*describe_source)(const std::string& source, CacheEntry& entry) = nullptr;
  // The settings that went into a key, from an entry's first file. They are too many for traits.
  std::vector<Param> (*settings)(const std::string& content) = nullptr;
  // If its keys hold nvcc's version: the variable by which it is always given the recorded one.
  std::string nvcc_variable;
  // Whether its kernels, and not only its tuning, can differ between GPUs of one compute
  // capability.
  bool depends_on_gpu_model = false;

  // The name of its cache's folder, and its name in messages.
  const std::string& label() const { return is_folder() ? variable : name; }
  bool is_folder() const { return name == "folder"; }
};

const std::vector<Package>& known_packages();
const std::vector<Jit>& known_jits();
// A cache that is known only by its variable.
Jit folder_jit(const std::string& variable);
// Why a variable cannot point at such a cache, or empty if it can.
std::string folder_variable_fault(const std::string& variable);

// The same as Jit::label(), for a part.
inline const std::string& label_of(const Part& part) {
  return part.jit == "folder" ? part.variable : part.jit;
}

}  // namespace cubinet
