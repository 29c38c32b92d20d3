#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/archive.hpp"
#include "select/lock.hpp"
#include "select/trust.hpp"

namespace cubinet {

// An archive, or part of one, that could not be used.
struct Unusable {
  std::string archive;
  std::string reason;
  bool damaged = false;    // it may have held better artifacts, so passing it deserves a warning
  bool untrusted = false;  // so does this: it claims to be of the set, but lacks the signature
};

// The archives of one kernel set, in search order, and what the program expects of them. It
// involves no GPU, so the loader and `cubinet select` choose from it in the same way. An archive
// that cannot be used is no error here: its reason is kept in `unusable`, for the message about a
// kernel that is missing.
struct Catalog {
  std::string name;
  std::optional<Lock> lock;
  Trust trust;  // besides the lock's keys
  std::optional<std::vector<std::string>> required;
  bool allow_debug = false;
  bool open_ended = false;  // variants may be supplied later, so start-up needs none by default
  std::vector<std::unique_ptr<Archive>> archives;
  std::vector<Unusable> unusable;

  // Opens `overrides`, then `paths`, then `images`, and keeps those that are trusted and belong to
  // the set. A path is an archive or a folder of them. If the set has no name yet, it takes the
  // lock's, else that of the first trusted archive that is not an override.
  void open(std::span<const std::string> overrides, std::span<const std::string> paths,
            std::span<const std::string_view> images = {});
};

// The *.cubinet files in a folder, sorted; any other path stands for itself.
std::vector<std::string> archives_at(const std::string& path);

// The entries of CUBINET_PATH.
std::vector<std::string> environment_path();

}  // namespace cubinet
