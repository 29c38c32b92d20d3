#include "record/supply.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "common/system/byte_progress.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "record/limits.hpp"
#include "record/migration.hpp"
#include "record/placeholders.hpp"

namespace cubinet {
namespace {

// Files are a second apart from 2001 on. That keeps their order, and a build tool takes any source
// outside the cache for newer, so it never trusts a stale output.
constexpr time_t kFirstTime = 1'000'000'000;

uint64_t size_of(const Supply::File& file) {
  return file.recorded == nullptr ? file.entry->key.size() : size_of(*file.archive, *file.recorded);
}

std::string read_blob(const Archive& archive, uint32_t blob) {
  try {
    return archive.read(blob);
  } catch (const Error& error) {
    throw DamagedRecording(archive, error.what());
  }
}

// For the digest of each entry's first path, that of the archive that has supplied it.
using Receipts = std::map<std::string, std::string>;

Receipts read_receipts(const fs::path& path) {
  constexpr size_t kSize = sizeof(Digest);
  const std::string bytes = try_read_file(path).value_or("");
  Receipts receipts;
  for (size_t at = 0; at + 2 * kSize <= bytes.size(); at += 2 * kSize)
    receipts[bytes.substr(at, kSize)] = bytes.substr(at + kSize, kSize);
  return receipts;
}

}  // namespace

bool PathSet::clashes(const std::string& path) const {
  const auto below = paths_.lower_bound(path + '/');
  if (below != paths_.end() && below->starts_with(path + '/')) return true;
  for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/', end - 1)) {
    if (paths_.contains(path.substr(0, end))) return true;
  }
  return false;
}

bool has_supplied_time(const struct stat& status) {
  const uint64_t order = status.st_mtim.tv_sec - kFirstTime;
  return order <= RecordingLimits::kFiles;
}

Supply::Supply(const std::vector<Jit>& jits, const Fit& fit, const CacheFolder& folder,
               Installation& installation)
    : folder_(folder), installation_(installation) {
  for (const FittingPart& part : fit.parts) {
    const Jit& jit = *std::ranges::find(jits, label_of(*part.part), &Jit::label);
    for (const CacheEntry* entry : part.entries) {
      std::vector<std::string> names;
      if (jit.rename != nullptr) names = jit.rename(*entry, installation);
      if (names.empty()) names.emplace_back();
      for (const std::string& name : names) {
        // A name is built from the archive's key, so it is no more trusted than the archive's
        // paths.
        if (name.find_first_of({'/', '\0'}) == std::string::npos)
          plan(jit, *part.archive, *entry, name);
      }
    }
  }
}

void Supply::plan(const Jit& jit, const Archive& archive, const CacheEntry& entry,
                  const std::string& renamed) {
  std::string first;
  const auto add = [&](fs::path path, const RecordedFile* recorded) {
    if (!renamed.empty()) path = path.parent_path().parent_path() / renamed / path.filename();
    const std::string whole = jit.label() / path;
    if (taken_.clashes(whole)) return;
    if (first.empty()) first = whole;
    taken_.insert(whole);
    files_[whole] = {&archive, &entry, recorded, first};
  };
  for (const RecordedFile& file : entry.files) {
    add(file.path, &file);
    if (first.empty()) return;
  }
  if (const auto stamp = first_stamp_path(jit, entry)) add(*stamp, nullptr);
}

std::string Supply::content(const File& file) const {
  if (file.recorded == nullptr) return file.entry->key;
  std::string bytes;
  for (const uint32_t blob : file.recorded->blobs) bytes += read_blob(*file.archive, blob);
  if (!file.recorded->has_paths) return bytes;
  migrate_file(*file.entry, *file.recorded, installation_, bytes);
  replace_all(bytes, root_placeholder(), folder_.root().native());
  return bytes;
}

void Supply::stage(const File& file, const fs::path& path) const {
  const RecordedFile& recorded = file.recorded == nullptr ? file.entry->files[0] : *file.recorded;
  const Descriptor output(open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
                               recorded.executable ? 0700 : 0600));
  if (!output) io_failure("write", path);
  if (file.recorded == nullptr || recorded.has_paths) {
    write_all(output.get(), content(file), path);
  } else {
    for (const uint32_t blob : recorded.blobs)
      write_all(output.get(), read_blob(*file.archive, blob), path);
  }
  const time_t order = std::min<uint64_t>(recorded.order, RecordingLimits::kFiles);
  const timespec times[] = {{0, UTIME_OMIT}, {kFirstTime + order, 0}};
  if (futimens(output.get(), times) != 0) io_failure("write", path);
}

void Supply::write(std::vector<const Planned*> files, const Tree& tree) const {
  const fs::path staging = folder_.path() / "staging";
  remove_tree(staging);
  if (mkdir(staging.c_str(), 0700) != 0) io_failure("create", staging);
  const auto staged = [&](const Planned* file) { return staging / to_hex(digest_of(file->first)); };

  // In the order of the blocks, so that each is decompressed once.
  std::ranges::sort(files, {}, [](const Planned* each) {
    const File& file = each->second;
    const bool is_stored = file.recorded != nullptr && !file.recorded->blobs.empty();
    return std::pair(file.archive, is_stored ? file.recorded->blobs[0] : 0);
  });
  uint64_t total = 0;
  for (const Planned* file : files) total += size_of(file->second);
  ByteProgress progress("filling the caches", total);
  for (size_t i = 0; i < files.size(); ++i) {
    throw_if_interrupted();
    const File& file = files[i]->second;
    stage(file, staged(files[i]));
    progress.add(size_of(file));
    if (i + 1 == files.size() || files[i + 1]->second.archive != file.archive)
      file.archive->forget_contents();
  }

  std::ranges::sort(files, {}, [](const Planned* each) {
    const File& file = each->second;
    return std::pair(file.recorded == nullptr ? 0 : file.recorded->order,
                     each->first == file.first);
  });
  std::set<std::string> folders;
  for (const Planned* file : files) {
    const std::string& path = file->first;
    // What a command has left in the way goes, and no link is followed.
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      const auto [folder, is_new] = folders.insert(path.substr(0, end));
      if (!is_new) continue;
      const auto there = tree.find(*folder);
      if (there != tree.end() && !S_ISDIR(there->second.st_mode))
        remove_tree(folder_.root() / *folder);
      mkdir((folder_.root() / *folder).c_str(), 0700);
      chmod((folder_.root() / *folder).c_str(), 0700);
    }
    const fs::path target = folder_.root() / path;
    if (tree.contains(path) && S_ISDIR(tree.at(path).st_mode)) remove_tree(target);
    if (rename(staged(file).c_str(), target.c_str()) != 0) io_failure("write", target);
  }
  rmdir(staging.c_str());
}

bool Supply::fill() const {
  const fs::path lock_path = folder_.path() / "filling.lock";
  const Descriptor lock(open(lock_path.c_str(), O_CREAT | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!lock || flock(lock.get(), LOCK_EX) != 0) io_failure("lock", lock_path);

  const fs::path receipts_path = folder_.path() / "receipts";
  Receipts receipts = read_receipts(receipts_path);
  const Tree tree = list_tree(folder_.root());
  std::set<std::string_view> needed;
  for (const auto& [path, file] : files_) {
    const auto there = tree.find(path);
    // A power cut can leave a file with its name and no content.
    const bool is_whole = there != tree.end() && S_ISREG(there->second.st_mode) &&
                          (there->second.st_size > 0 || size_of(file) == 0);
    if (!is_whole) needed.insert(file.first);
    if (path != file.first) continue;
    std::string& supplier = receipts[std::string(bytes_of(digest_of(path)))];
    if (supplier != bytes_of(file.archive->digest())) needed.insert(file.first);
    supplier = bytes_of(file.archive->digest());
  }
  if (needed.empty()) return false;

  std::vector<const Planned*> files;
  for (const Planned& file : files_) {
    if (needed.contains(file.second.first)) files.push_back(&file);
  }
  write(std::move(files), tree);
  std::string bytes;
  for (const auto& [entry, supplier] : receipts) (bytes += entry) += supplier;
  write_file(receipts_path, bytes);
  return true;
}

}  // namespace cubinet
