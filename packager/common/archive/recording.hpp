// Joins and thins out the recorded half of an archive's contents.
#pragma once

#include <map>

#include "common/archive/contents.hpp"

namespace cubinet {

// Adds recordings to `into`, which nothing else may change meanwhile.
class RecordingJoiner {
 public:
  explicit RecordingJoiner(Contents& into);

  // Adds the parts, cache entries and origins of `from`, whose modules lie in `into` from
  // `first_module` on. Two runs of a JIT rarely give the same bytes, so an entry that is there
  // already is kept. Returns the number of entries that were dropped although their content
  // differs.
  size_t add(const Contents& from, uint32_t first_module);

 private:
  Contents& into_;
  std::map<std::pair<uint32_t, std::string>, Digest> held_;  // by part and identity
};

// Drops the cache entries that `keep` refuses, and the parts that then have none.
void keep_recorded(Contents& contents, const std::function<bool(const CacheEntry&)>& keep);

}  // namespace cubinet
