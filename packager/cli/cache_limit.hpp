// The size of the whole cache folder: compiled artifacts, and unpacked recordings.
#pragma once

#include "common/cache/store.hpp"

namespace cubinet {

// What recordings have left in a cache folder, but no only copy of some work. It is evicted along
// with the store's values.
std::vector<Store::Evictable> recordings_in(const fs::path& folder);

// The limit that verbs keep to unasked: CUBINET_CACHE_SIZE, or a default.
class CacheLimit {
 public:
  // Throws if the variable is not a size, so make it before long work.
  CacheLimit();

  // Nothing if there is no limit.
  std::optional<uint64_t> bytes() const { return bytes_; }
  // Evicts the least recently used. It lists the folder, so call it only after adding to that.
  void enforce(const fs::path& folder) const;

 private:
  std::optional<uint64_t> bytes_;
};

}  // namespace cubinet
