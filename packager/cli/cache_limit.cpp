#include "cli/cache_limit.hpp"

#include <fmt/ranges.h>

#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "record/home.hpp"

namespace cubinet {
namespace {

constexpr uint64_t kDefaultLimit = uint64_t{10} << 30;

}  // namespace

std::vector<Store::Evictable> recordings_in(const fs::path& folder) {
  std::vector<Store::Evictable> others;
  for (const StoredCaches& each : caches_in(folder)) {
    if (!each.is_only_copy())
      others.push_back({each.used, each.size, [each] { return each.evict(); }});
  }
  return others;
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
    Store(folder).evict(*bytes_, recordings_in(folder));
  } catch (const fs::filesystem_error& error) {
    warn(fmt::format("the cache may be over its size limit: {}", error.what()));
  }
}

}  // namespace cubinet
