#include "build/source/snapshot.hpp"

#include "common/system/tree.hpp"

namespace cubinet {
namespace {

constexpr uint64_t kMaxSourceBytes = 128 << 20;

}  // namespace

Stamp Stamp::of(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size), change_time(status),
          status.st_mtime};
}

const Snapshot::File* Snapshot::file(const fs::path& path, bool is_source) {
  const std::lock_guard lock(mutex_);
  const auto [slot, added] = files_.try_emplace({path.native(), is_source});
  if (!added) return slot->second.get();
  const Stamp stamp = Stamp::of(path);
  auto text = stamp == Stamp{} ? std::nullopt : try_read_file(path, kMaxSourceBytes);
  if (!text) return nullptr;
  if (is_source) text = normalised(std::move(*text));
  slot->second = std::make_unique<File>(
      File{stamp, digest_of(*text), is_source ? scan_includes(*text) : std::vector<Include>(),
           is_source ? scan_directives(*text) : Directives()});
  return slot->second.get();
}

const fs::path& Snapshot::real_path(const fs::path& path) {
  const std::lock_guard lock(mutex_);
  fs::path& real = real_paths_[path.native()];
  if (real.empty()) real = fs::canonical(path);
  return real;
}

// The content is compared too: two writes within one clock tick leave the same stamp.
bool Snapshot::unchanged(const fs::path& path) {
  const File* seen = source(path);
  const auto text = try_read_file(path);
  return seen != nullptr && text && digest_of(normalised(*text)) == seen->digest &&
         Stamp::of(path) == seen->stamp;
}

}  // namespace cubinet
