#include "record/usage.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <cstring>

#include "common/system/failure.hpp"

namespace cubinet {

std::string entry_id(const std::string& jit, const CacheEntry& entry) {
  return to_hex(Hasher().add(jit).add(entry.identity()).finish()).substr(0, 16);
}

UsageWatcher::UsageWatcher(const Supply& supply, const fs::path& root)
    : events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  std::set<const CacheEntry*> counted;  // one may be supplied under several names
  for (const auto& [path, file] : supply.files()) {
    if (path != file.first || file.entry->kind == kData) continue;
    const std::string jit = path.substr(0, path.find('/'));
    counts_[jit].supplied += counted.insert(file.entry).second ? 1 : 0;
    const int watch = inotify_add_watch(events_.get(), (root / path).c_str(), IN_OPEN | IN_ONESHOT);
    if (watch >= 0) watches_[watch] = {jit, file.entry};
    is_complete_ &= watch >= 0;
  }
  if (!is_complete_) {
    warn(
        "the entries that are used cannot be counted. Raise the kernel's limits on inotify, "
        "fs.inotify.max_user_watches and fs.inotify.max_user_instances.");
  }
}

bool UsageWatcher::update() {
  bool has_changed = false;
  // An event of a watched file carries no name, so all have one size.
  inotify_event event{};
  while (read(events_.get(), &event, sizeof event) == sizeof event) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) is_complete_ = false;
    has_changed = true;
    if ((event.mask & IN_OPEN) == 0) continue;
    const auto& [jit, entry] = watches_.at(event.wd);
    counts_[jit].used += used_.insert(entry_id(jit, *entry)).second ? 1 : 0;
  }
  return has_changed;
}

}  // namespace cubinet
