// `cubinet cache`: shows the cache's size, or shrinks it.
#include "cli/cache_limit.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "record/home.hpp"

namespace cubinet {
namespace {

struct CacheOptions {
  std::string cache_dir;
  std::optional<uint64_t> max_size;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    add_cache_dir(list, cache_dir);
    list.add("--max-size", max_size,
             "Evict the least recently used down to this size, such as 500M");
  }
};

int show_cache(const CacheOptions& options) {
  const fs::path folder = cache_folder(options.cache_dir);
  const Store store(folder);
  const std::optional<uint64_t> limit = CacheLimit().bytes();
  const auto [evicted, left] =
      options.max_size ? store.evict(*options.max_size, recordings_in(folder)) : Store::Eviction{};
  if (left.entries > 0) {
    warn(
        fmt::format("left {}, {}, in use or owned by another user. To evict more, run this again "
                    "later, or as that user.",
                    counted(left.entries, "entry", "entries"), size_text(left.bytes)));
  }
  if (const size_t count = store.unreadable_folders()) {
    warn(
        fmt::format("cannot read {} of another user in {}, so the entries there are neither "
                    "counted nor evicted.",
                    counted(count, "folder"), folder.string()));
  }
  for (const StoredCaches& each : caches_in(folder)) {
    if (!each.is_only_copy()) continue;
    warn(fmt::format(
        "{} holds {} that no recording or store has yet, so it is neither counted nor evicted. "
        "Delete it if you do not need that work.",
        each.folder.string(), size_text(each.size)));
  }
  const Store::Usage usage = store.usage(recordings_in(folder));
  if (options.json) {
    print_json({{"folder", folder.string()},
                {"entries", usage.entries},
                {"size", usage.bytes},
                {"limit", limit ? Json(*limit) : Json()},
                {"evicted", evicted.entries},
                {"evicted_size", evicted.bytes},
                {"left", left.entries},
                {"left_size", left.bytes}});
    return 0;
  }
  if (options.max_size)
    print_text(stdout, "evicted {}, {}\n", counted(evicted.entries, "entry", "entries"),
               size_text(evicted.bytes));
  print_text(stdout, "{}: {}, {}{}\n", folder.string(), counted(usage.entries, "entry", "entries"),
             size_text(usage.bytes), limit ? "; the limit is " + size_text(*limit) : "");
  return 0;
}

}  // namespace

Verb cache_verb() { return make_verb("cache", "Show the cache's size, or shrink it", show_cache); }

}  // namespace cubinet
