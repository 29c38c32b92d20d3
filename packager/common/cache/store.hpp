#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "common/system/files.hpp"
#include "format/digest.hpp"

namespace cubinet {

// `given`, else CUBINET_CACHE_DIR, else cubinet in the XDG cache.
fs::path cache_folder(const std::string& given);

// The build cache: a folder of values by key, such as compiled artifacts and compressed blocks. A
// key must be a digest of everything that shapes its value, because nothing is ever invalidated.
//
// Each value is published whole and checked when read, so any number of processes may read, write
// and evict at once with no lock, and a damaged value is just a miss.
class Store {
 public:
  struct Usage {
    uint64_t entries = 0;
    uint64_t bytes = 0;
  };

  struct Eviction {
    Usage removed;
    Usage left;  // what had to go but could not: another user's, or in use
  };

  // Something that counts towards the cache's size, and that eviction may remove: one of the
  // store's values or, given as `others`, a folder such as a recording's caches.
  struct Evictable {
    fs::file_time_type used;
    uint64_t size = 0;
    std::function<bool()> remove;  // returns false if it has to stay
  };

  explicit Store(const fs::path& folder) : folder_(folder / "v1") {}

  std::optional<std::string> get(const Digest& key) const;
  // A cache that cannot be written costs time, not the build: this warns once.
  void put(const Digest& key, std::string_view value) const;

  Usage usage(std::vector<Evictable> others = {}) const;
  // The number of the store's folders that cannot be listed, whose values count nowhere.
  size_t unreadable_folders() const;
  // Removes the least recently used values until `limit` bytes remain. Where one cannot be removed,
  // later ones go in its place.
  Eviction evict(uint64_t limit, std::vector<Evictable> others = {}) const;

 private:
  fs::path path_of(const Digest& key) const;

  fs::path folder_;
  mutable std::atomic<bool> warned_ = false;
};

}  // namespace cubinet
