// Tells, without running the preprocessor, that it would write what it wrote before. Beyond the
// content of the files that it read, that depends on which files exist, and on which of them
// #pragma once takes for the same.
//
// This errs to one side only: a change that does not matter costs one run of the preprocessor.
#pragma once

#include <unordered_map>

#include "build/compilers/nvcc/steps.hpp"
#include "build/source/listings.hpp"

namespace cubinet {

// Where one run of the preprocessor could have looked. Names are portable, as in Preprocessed.
struct Watch {
  std::vector<Read> reads;
  std::vector<std::string> folders;  // to list, beyond the manifest's and the toolchain's
  std::vector<std::string> probes;   // paths that a directive could name and no listing shows
  std::vector<std::string> twins;    // files that #pragma once could have skipped, unread
  bool unbounded = false;            // a macro could name any file, so no watch is enough
  static void fields(auto& s, auto& io) { io(s.reads, s.folders, s.probes, s.twins, s.unbounded); }
};

// Thread-safe.
class Lookups {
 public:
  Lookups(const Toolchain& toolchain, Snapshot& snapshot, const std::vector<fs::path>& outputs)
      : toolchain_(toolchain), snapshot_(snapshot), listings_(outputs) {}

  fs::path path_of(const Sources& sources, const std::string& name) const;
  // As the build first saw it. Null if it cannot be read.
  const Snapshot::File* file(const Sources& sources, const std::string& name);

  Watch watch(const Recipe& recipe, const Preprocessed& preprocessed);

  // Of the files that were read.
  Digest contents(const Sources& sources, const Watch& watch);
  // Of all else that is watched. Null if that cannot be known.
  std::optional<Digest> surroundings(const Sources& sources, const Watch& watch);
  // Whether the surroundings are still as the build first saw them, and were so before `time`.
  bool unchanged_since(const Sources& sources, const Watch& watch, int64_t time);

 private:
  std::vector<std::string> roots(const Sources& sources, const Watch& watch) const;
  const Directives& directives(const fs::path& path);
  bool existed(const fs::path& path);

  const Toolchain& toolchain_;
  Snapshot& snapshot_;
  Listings listings_;
  std::mutex mutex_;
  std::unordered_map<std::string, Directives> directives_;
  std::unordered_map<std::string, bool> existed_;
};

}  // namespace cubinet
