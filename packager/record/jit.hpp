// A JIT compiler, as a recording sees it: a row of data, with hooks for the few whose caches do not
// move between machines as they are. The rows are in jits/.
#pragma once

#include "common/system/child.hpp"
#include "record/installation.hpp"

namespace cubinet {

// Names an entry and gives it traits and a key, from its files. `file` is the path of the first.
// Returns false if the entry is not whole.
using Describe = bool (*)(const fs::path& file, CacheEntry& entry, Installation& installation);

// Says what the files of a cache are. The first rule that matches a file decides, and a file that
// none matches is not recorded. In `pattern`, which sees "/" and the path, "*" matches "/" too.
struct Rule {
  std::string pattern;
  std::string kind;  // empty for files that are left out
  Describe describe = nullptr;
  // Files that belong with this one, relative to the folder `depth` levels above it.
  std::vector<std::string> companions;
  int depth = 1;
};

// The kind of a file that a JIT keeps without compiling anything. It is recorded, but is no miss.
inline constexpr const char* kData = "data";

// A compiler that a JIT asks for its version even when it finds its work done.
struct VersionQuery {
  std::string program;
  std::vector<std::string> arguments;  // each is one question
  std::string variable;                // which names the program to this JIT alone, if any
  std::string kind;                    // of the entries that need the answers; empty for all
};

struct Jit {
  std::string name;
  std::string variable;  // which points it at its cache
  // What its entries depend on, apart from the GPU and the processor. Its own package is first.
  std::vector<std::string> requirements;
  std::vector<Rule> rules;
  VersionQuery compiler;

  // Sets further variables, in the same way for recording and for replaying.
  void (*configure)(Environment& environment, Installation& installation) = nullptr;
  // For a JIT that hashes paths into the names of its entries' folders: the names that it could
  // give this entry's folder here. None keeps the recorded one.
  std::vector<std::string> (*rename)(const CacheEntry& entry, Installation& installation) = nullptr;
  // Describes a CUDA source that could not be compiled for want of nvcc.
  void (*describe_source)(const std::string& source, CacheEntry& entry) = nullptr;
  // Whether it runs Ninja on entries that it has built already. Their keys are ninja_inputs().
  bool runs_ninja = false;
  // Whether its keys hold the value of its variable. That is then a link with a steady name, so
  // its entries are found wherever cubinet's cache folder has the path that it had when recording.
  bool hashes_variable = false;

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

// The packages among the requirements of these JITs.
std::vector<std::string> packages_of(const std::vector<const Jit*>& jits);

// The same as Jit::label(), for a part.
inline const std::string& label_of(const Part& part) {
  return part.jit == "folder" ? part.variable : part.jit;
}

}  // namespace cubinet
