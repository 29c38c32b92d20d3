// Moves recordings to and from an address. A store, which is a folder or an S3 prefix, holds:
//
//   NAME.cubinet                     a recording that someone has put there
//   JIT-REQUIREMENTS/DIGEST.cubinet  one part that a run has learned
//
// Both upper-case words are digests, so a node fetches only the folders that fit it, and only the
// files that it lacks. Any other address is a store of one recording.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "common/system/files.hpp"
#include "format/archive.hpp"
#include "record/fleet/address.hpp"

namespace cubinet {

using Deadline = std::chrono::steady_clock::time_point;

// The most recordings that one listing may give.
inline constexpr size_t kMostRecordings = 50'000;
// In place of a digest of requirements, this asks for every learned folder.
inline constexpr const char* kAllFolders = "*";

// The name in a store of a learned recording, which has one part.
std::string learned_name(const Archive& recording);
// Whether a name, or the first step of it, has the form of those.
bool is_learned_name(std::string_view name);
bool is_learned_folder(std::string_view name);
// Whether a learned folder is for one of these digests of requirements.
bool is_wanted_folder(const std::string& name, const std::set<std::string>& requirements);

// Every call throws if it cannot do all of its work by the deadline.
class RemoteStorage {
 public:
  virtual ~RemoteStorage() = default;

  // The names of the recordings at the top, and of those learned with one of these requirements.
  // For each at the top, the start of the file is written into `heads`.
  virtual std::vector<std::string> list(const std::set<std::string>& requirements,
                                        const fs::path& heads) = 0;
  // Copies recordings into a folder. After a failure, some may be there.
  virtual void get(const std::vector<std::string>& names, const fs::path& folder) = 0;
  // Moves recordings out of a folder. Each appears whole in the store, or not at all. A registry
  // answers with the address that names the image by its digest.
  virtual std::optional<std::string> put(const std::vector<std::string>& names,
                                         const fs::path& folder) = 0;
};

// The recordings at the top of a folder are read where they lie, so its listing leaves them out.
std::unique_ptr<RemoteStorage> open_storage(const Address& address, Deadline deadline);

}  // namespace cubinet
