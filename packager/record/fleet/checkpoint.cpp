#include "record/fleet/checkpoint.hpp"

#include "record/supply.hpp"

namespace cubinet {
namespace {

constexpr const char* kCheckpoint = "learned-until";

}  // namespace

void write_checkpoint(const CacheFolder& caches, std::chrono::system_clock::time_point time) {
  const std::chrono::nanoseconds since_1970 = time.time_since_epoch();
  write_file(caches.path() / kCheckpoint, std::to_string(since_1970.count()));
}

void roll_back(const CacheFolder& caches) {
  const std::string text = try_read_file(caches.path() / kCheckpoint).value_or("");
  const int64_t checkpoint = std::strtoll(text.c_str(), nullptr, 10);
  std::set<std::string> unlearned;
  for (const auto& [path, status] : list_tree(caches.root())) {
    if (!S_ISDIR(status.st_mode) && !has_supplied_time(status) && change_time(status) > checkpoint)
      unlearned.insert(path.substr(0, path.find('/')));
  }
  for (const std::string& cache : unlearned) remove_tree(caches.root() / cache);
}

}  // namespace cubinet
