#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "build/source/directives.hpp"
#include "build/source/includes.hpp"
#include "common/system/files.hpp"
#include "format/digest.hpp"

namespace cubinet {

// Changes whenever a file is written or replaced, even if its times are set back.
struct Stamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t changed = 0;   // nanoseconds
  int64_t modified = 0;  // seconds

  static Stamp of(const fs::path& path);  // all zero if there is no such file
  bool operator==(const Stamp&) const = default;
  static void fields(auto& s, auto& io) { io(s.device, s.inode, s.size, s.changed, s.modified); }
};

// The files that one command has looked at, each as it was when first seen. Fingerprints and cache
// keys all read through it, so they agree even if a file is edited during the build, and each file
// is hashed once. Thread-safe.
class Snapshot {
 public:
  struct File {
    Stamp stamp;
    Digest digest{};
    std::vector<Include> includes;  // of sources only
    Directives directives;          // of sources only
  };

  // Null if the file cannot be read. A source is normalised and scanned; other files are not.
  const File* source(const fs::path& path) { return file(path, true); }
  const File* system_file(const fs::path& path) { return file(path, false); }

  // The canonical path of something that exists.
  const fs::path& real_path(const fs::path& path);

  // Whether a source is still as it was first seen.
  bool unchanged(const fs::path& path);

 private:
  const File* file(const fs::path& path, bool is_source);

  std::mutex mutex_;
  std::map<std::pair<std::string, bool>, std::unique_ptr<File>> files_;
  std::map<std::string, fs::path> real_paths_;
};

}  // namespace cubinet
