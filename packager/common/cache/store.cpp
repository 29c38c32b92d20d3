#include "common/cache/store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "common/system/failure.hpp"

namespace cubinet {
namespace {

Digest seal(const Digest& key, std::string_view value) {
  return Hasher().add(key).add(value).finish();
}

// Files may vanish during the walk.
std::vector<Store::Evictable> with_files_in(const fs::path& folder,
                                            std::vector<Store::Evictable> files) {
  std::error_code error;
  for (const auto& shelf : fs::directory_iterator(folder, error)) {
    if (shelf.path().filename().native().size() != 2) continue;
    for (const auto& entry : fs::directory_iterator(shelf, error)) {
      const std::string name = entry.path().filename();
      if (!from_hex(name) && !name.starts_with(".cubinet-")) continue;
      const auto used = entry.last_write_time(error);
      // A young file with a temporary name is about to be published.
      if (name[0] == '.' && used + std::chrono::hours(1) > fs::file_time_type::clock::now())
        continue;
      const uint64_t size = entry.file_size(error);
      // One that another process has removed meanwhile is gone all the same.
      const auto remove = [path = entry.path()] {
        return unlink(path.c_str()) == 0 || errno == ENOENT;
      };
      if (!error) files.push_back({used, size, remove});
    }
  }
  return files;
}

}  // namespace

fs::path cache_folder(const std::string& given) {
  if (!given.empty()) return given;
  for (const auto& [variable, below] : {std::pair{"CUBINET_CACHE_DIR", ""},
                                        {"XDG_CACHE_HOME", "/cubinet"},
                                        {"HOME", "/.cache/cubinet"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + below;
  }
  stop("there is no HOME to keep the cache in. Give --cache-dir, or set CUBINET_CACHE_DIR.");
}

fs::path Store::path_of(const Digest& key) const {
  const std::string hex = to_hex(key);
  return folder_ / hex.substr(0, 2) / hex;
}

std::optional<std::string> Store::get(const Digest& key) const {
  const fs::path path = path_of(key);
  auto bytes = try_read_file(path);
  if (!bytes || bytes->size() < sizeof(Digest)) return std::nullopt;
  const size_t size = bytes->size() - sizeof(Digest);
  const std::string_view whole = *bytes;
  if (whole.substr(size) != bytes_of(seal(key, whole.substr(0, size)))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  bytes->resize(size);
  return bytes;
}

void Store::put(const Digest& key, std::string_view value) const {
  try {
    NewFile file(path_of(key));
    file.append(value);
    file.append(bytes_of(seal(key, value)));
    file.publish(false);
  } catch (const Error& error) {
    if (!warned_.exchange(true))
      warn(fmt::format("results are not being cached: {}", error.what()));
  }
}

Store::Usage Store::usage(std::vector<Evictable> others) const {
  Usage usage;
  for (const Evictable& file : with_files_in(folder_, std::move(others))) {
    ++usage.entries;
    usage.bytes += file.size;
  }
  return usage;
}

size_t Store::unreadable_folders() const {
  const auto unreadable = [](const fs::path& folder) {
    return access(folder.c_str(), R_OK | X_OK) != 0 && errno == EACCES;
  };
  if (unreadable(folder_)) return 1;
  std::error_code absent;
  return std::ranges::count_if(fs::directory_iterator(folder_, absent), unreadable);
}

Store::Eviction Store::evict(uint64_t limit, std::vector<Evictable> others) const {
  std::vector<Evictable> files = with_files_in(folder_, std::move(others));
  std::ranges::sort(files, {}, &Evictable::used);
  uint64_t total = 0;
  for (const Evictable& file : files) total += file.size;
  Eviction eviction;
  for (const Evictable& file : files) {
    if (total - eviction.removed.bytes <= limit) break;
    Usage& outcome = file.remove() ? eviction.removed : eviction.left;
    ++outcome.entries;
    outcome.bytes += file.size;
  }
  return eviction;
}

}  // namespace cubinet
