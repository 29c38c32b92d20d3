#include "cli/cache_limit.hpp"

#include <fmt/ranges.h>

#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "record/home.hpp"

namespace cubinet {
namespace {

constexpr uint64_t kDefaultLimit = uint64_t{10} << 30;

std::vector<Store::Evictable> as_evictable(const std::vector<StoredCaches>& folders) {
  std::vector<Store::Evictable> others;
  others.reserve(folders.size());
  for (const StoredCaches& each : folders) {
    others.push_back({each.used, each.size, [each] { return each.evict(); }});
  }
  return others;
}

}  // namespace

std::vector<Store::Evictable> recordings_in(const fs::path& folder) {
  return as_evictable(caches_in(folder));
}

CacheLimit::CacheLimit() {
  const std::vector<std::string> words = split(variable("CUBINET_CACHE_SIZE"), " \t\r\n");
  const std::string text = fmt::format("{}", fmt::join(words, " "));
  if (text == "none") return;
  bytes_ = text.empty() ? kDefaultLimit : parse_size(text);
  if (!bytes_)
    misuse("CUBINET_CACHE_SIZE is '{}'. Set it to a size such as 20G, or to none.", text);
}

void CacheLimit::enforce(const fs::path& folder) const {
  if (!bytes_) return;
  try {
    std::vector<StoredCaches> folders = caches_in(folder);
    std::erase_if(folders, std::mem_fn(&StoredCaches::is_only_copy));
    Store(folder).evict(*bytes_, as_evictable(folders));
  } catch (const fs::filesystem_error& error) {
    warn(fmt::format("the cache may be over its size limit: {}", error.what()));
  }
}

}  // namespace cubinet
