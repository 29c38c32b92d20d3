// The private folder in which recordings are unpacked, and the leases on what lies in it.
//
//   recordings/<archive's digest>/    an archive's files, unpacked once
//   recordings/run-<plan>-<number>/   the caches of one command at a time
//   recordings/kept-<random>/         the caches of a recording that could not be packed
//   recordings/links-<number>/        steady names for some of those caches
#pragma once

#include <sys/stat.h>

#include <vector>

#include "common/system/files.hpp"

namespace cubinet {

// The cache folder, or else one in TMPDIR or /tmp. A folder is passed over, with a warning, if
// another user could change it, if it cannot be written, or if JITs could not work in it.
// Returns the folder "recordings" within it.
fs::path recordings_home(const std::string& cache_dir);

// Whether only this user can change a file or folder.
bool is_private(const struct stat& status);

// A folder in the home that is in use, and so is not evicted.
class Lease {
 public:
  enum class Mode : uint8_t { shared, alone_if_free };

  // Creates the folder if it is missing, and empties one that another user could have changed.
  Lease(const fs::path& folder, Mode mode);
  explicit operator bool() const { return static_cast<bool>(descriptor_); }
  // A process that inherits this holds the lease too.
  int descriptor() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

// The first folder named "<stem>-<number>" that nobody else is using.
struct OwnFolder {
  OwnFolder(const fs::path& home, const std::string& stem);
  fs::path path;
  std::optional<Lease> lease;
};

struct Unpacked {
  fs::path folder;
  fs::file_time_type used;
  uint64_t size = 0;

  // Whether it holds what a failed `record` compiled, which no archive has.
  bool is_only_copy() const { return folder.filename().native().starts_with("kept-"); }
  // Returns false if it is in use.
  bool evict() const;
};

// What lies in the home within this cache folder.
std::vector<Unpacked> unpacked_in(const fs::path& cache);

}  // namespace cubinet
