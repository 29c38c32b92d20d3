// Puts recorded entries into the JITs' caches.
//
// The caches may be in use by other commands, and may hold what those have compiled. An entry is
// therefore written only if one of its files is missing, or if this recording has not supplied it
// here before; what a JIT has since added to a file stays. Each file appears whole, and in the
// order in which the JIT wrote it, so no JIT sees a state that it could not have made itself.
#pragma once

#include <set>

#include "common/system/tree.hpp"
#include "format/error.hpp"
#include "record/fit.hpp"
#include "record/home.hpp"

namespace cubinet {

// An error in one archive's bytes, which leaves the other archives usable.
struct DamagedRecording : Error {
  DamagedRecording(const Archive& source, const std::string& reason)
      : Error(CUBINET_DAMAGED, reason), archive(&source) {}
  const Archive* archive;
};

// A set of files that can all exist at once: none has the path of another, or of another's folder.
class PathSet {
 public:
  bool clashes(const std::string& path) const;
  void insert(const std::string& path) { paths_.insert(path); }

 private:
  std::set<std::string> paths_;
};

// Whether a file still has the time that cubinet gave it.
bool has_supplied_time(const struct stat& status);

class Supply {
 public:
  struct File {
    const Archive* archive = nullptr;
    const CacheEntry* entry = nullptr;
    const RecordedFile* recorded = nullptr;  // if null, the file holds the entry's key
    std::string first;                       // the path of the entry's first file
  };

  // Where entries clash, the first part's wins.
  Supply(const std::vector<Jit>& jits, const Fit& fit, const CacheFolder& folder,
         Installation& installation);

  // Returns whether anything had to be written. Commands that start together wait for the first.
  bool fill() const;
  // By path within the root.
  const std::map<std::string, File>& files() const { return files_; }
  // As the JIT is given it.
  std::string content(const File& file) const;

 private:
  using Planned = std::pair<const std::string, File>;

  void plan(const Jit& jit, const Archive& archive, const CacheEntry& entry,
            const std::string& renamed);
  void stage(const File& file, const fs::path& path) const;
  void write(std::vector<const Planned*> files, const Tree& tree) const;

  const CacheFolder& folder_;
  Installation& installation_;
  std::map<std::string, File> files_;
  PathSet taken_;
};

}  // namespace cubinet
