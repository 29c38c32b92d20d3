// The records of a recording: what a program's JIT compilers left in their caches.
// docs/reference/format.md describes the archive around them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "format/records.hpp"

namespace cubinet {

// Something that a part's entries depend on: a package, or "GPU", "compute capability", "Python",
// "processor", "CPU features" or "nvcc flags". A package's `build` is a digest of its __init__.py,
// its own lines in the installer's RECORD and, for some, its headers. Changing that rule would make
// a release skip every older part.
struct Requirement {
  std::string name;
  std::string version;
  std::string build;  // tells two builds of one version of a package apart
  bool operator==(const Requirement&) const = default;
  static void fields(auto& s, auto& io) { io(s.name, s.version, s.build); }
};

// What a compiler printed when it was asked for its version.
struct Answer {
  std::string program;
  std::string argument;
  std::string output;
  bool operator==(const Answer&) const = default;
  static void fields(auto& s, auto& io) { io(s.program, s.argument, s.output); }
};

// One JIT's cache, as made on one kind of machine.
struct Part {
  std::string jit;       // "folder" for a cache that is known only by its variable
  std::string variable;  // which points the JIT at its cache
  std::vector<Requirement> requirements;
  std::vector<Answer> answers;
  bool operator==(const Part&) const = default;
  static void fields(auto& s, auto& io) { io(s.jit, s.variable, s.requirements, s.answers); }
};

// A command that was recorded. A recording lists them from the latest on.
struct Origin {
  std::string command;  // its program and its model
  uint64_t time = 0;    // in seconds since 1970
  static void fields(auto& s, auto& io) { io(s.command, s.time); }
};

// A path has no empty, "." or ".." component. In a file with `has_paths`, "/@cubinet-caches@",
// padded with "_" to 160 bytes, stands for the caches' folder. `cubinet extract` leaves it in.
struct RecordedFile {
  std::string path;             // within the JIT's cache
  std::vector<uint32_t> blobs;  // its content, in order
  bool executable = false;
  bool has_paths = false;  // whether placeholders stand in it for paths of the recording machine
  uint32_t order = 0;      // the rank of its time of modification within its part, from 1
  static void fields(auto& s, auto& io) {
    io(s.path, s.blobs, s.executable, s.has_paths);
    io.added(s.order);
  }
};

// The files that one compile or tuning left. They are packed, merged and unpacked together.
struct CacheEntry {
  uint32_t part = 0;
  std::string kind;           // such as "kernel", "launcher" or "tuning"
  std::string kernel;         // its name, for people
  std::vector<Param> traits;  // what tells it from other entries of that name
  std::string key;  // the JIT's key, free of paths, where the file names differ between machines
  std::vector<RecordedFile> files;  // the first one's presence shows that the entry is whole

  // Equal for entries of one part that stand for the same work.
  const std::string& identity() const { return key.empty() ? files.front().path : key; }
  static void fields(auto& s, auto& io) { io(s.part, s.kind, s.kernel, s.traits, s.key, s.files); }
};

}  // namespace cubinet
