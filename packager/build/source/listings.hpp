// The names of the files under the folders that a compile could search. The compiler does not say
// which headers it looked for in vain; but while no name has changed, it would find the same ones.
//
// Each folder is listed once, as it is when first seen. Hidden names, such as .git, are left out.
// Thread-safe.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "common/system/files.hpp"
#include "format/digest.hpp"

namespace cubinet {

class Listings {
 public:
  // A file's size and its time in seconds, by which #pragma once takes two files for one.
  using SizeAndTime = std::pair<uint64_t, int64_t>;
  static SizeAndTime size_and_time(const fs::path& file);

  // `ignored` are the build's own outputs, which may lie among the sources.
  explicit Listings(const std::vector<fs::path>& ignored);

  // Of all names under `root`, through links. Null if there are too many, or some cannot be listed.
  std::optional<Digest> digest(const fs::path& root);
  // Canonical; empty if there is no such folder.
  std::string real_path(const fs::path& root);
  // Whether the folders under `root` are still as listed, and have been since before `time`.
  bool unchanged_since(const fs::path& root, int64_t time);
  // The files under `root` that have one of these sizes and times, relative to it.
  std::vector<std::string> files_matching(const fs::path& root,
                                          const std::set<SizeAndTime>& wanted);

 private:
  struct Folder {
    std::string path;  // canonical
    int64_t changed = 0;
    bool complete = true;
    std::vector<std::string> files;
    Digest files_digest{};
    std::map<std::string, std::string> children;  // name to canonical path
    std::vector<SizeAndTime> sizes_and_times;     // of `files`, once asked for
  };
  struct Tree {
    std::optional<Digest> digest;
    std::vector<std::pair<std::string, Folder*>> folders;  // with their paths from the root
  };

  Folder& folder(const std::string& path);
  const Tree& tree(const fs::path& root);

  std::set<std::string> ignored_;
  std::mutex mutex_;
  std::map<std::string, Folder> folders_;
  std::map<std::string, Tree> trees_;
};

}  // namespace cubinet
