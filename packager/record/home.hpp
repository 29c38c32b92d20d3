// The private folder in which the JITs' caches lie.
//
//   recordings/shared-<dependencies>/    the lasting caches, which all plain runs share
//   recordings/strict-<random>/          the caches of one strict run
//   recordings/record-<random>/          those of one `record`, kept if it could not pack them
//   recordings/learn-<place>-<n>/        lasting caches that one learning run has to itself
//   recordings/mirror-<source>/          the copy of what was fetched from a source
//   recordings/fetch-<random>/           what is being fetched
//   recordings/outbox-<place>/           what was learned, until the store has it
#pragma once

#include <vector>

#include "common/system/files.hpp"

namespace cubinet {

// The cache folder, or else one in TMPDIR or /tmp. A folder is passed over, with a warning, if
// another user could change it, if it cannot be written, or if JITs could not work in it.
// Returns the folder "recordings" within it.
fs::path recordings_home(const std::string& cache_dir);

// One set of caches in the home. It is not evicted while this object, or a process that has
// inherited its lock, exists.
class CacheFolder {
 public:
  // Creates the folder if it is missing, and empties one that another user could have changed.
  explicit CacheFolder(fs::path path);
  // The first of PATH-0, PATH-1 and so on that no other command uses, or will while this one does.
  struct Exclusive {};
  CacheFolder(const fs::path& path, Exclusive);
  // A path in the home that no command has had, or will have again.
  static fs::path unique_path(const fs::path& home, std::string_view purpose);

  // For cubinet's own notes on the caches.
  const fs::path& path() const { return path_; }
  // Holds a folder for each JIT, and has kRootLength characters.
  const fs::path& root() const { return root_; }
  int lock() const { return lock_.get(); }
  void remove() const;

 private:
  bool claim(fs::path path, int operation);

  fs::path path_;
  fs::path root_;
  Descriptor lock_;
};

// A CacheFolder, as eviction sees it.
struct StoredCaches {
  fs::path folder;
  fs::file_time_type used;
  uint64_t size = 0;

  // Whether it holds what no archive or store has: the work of a failed `record`, or an outbox's.
  bool is_only_copy() const {
    const std::string name = folder.filename();
    return name.starts_with("record-") || (name.starts_with("outbox-") && size > 0);
  }
  // Returns false if it is in use, or is the only copy.
  bool evict() const;
};

// Those that cubinet has made within this cache folder, and nothing else that lies there.
std::vector<StoredCaches> caches_in(const fs::path& cache);

}  // namespace cubinet
