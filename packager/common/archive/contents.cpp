#include "common/archive/contents.hpp"

#include <algorithm>
#include <map>

#include "common/system/failure.hpp"
#include "common/system/process.hpp"

namespace cubinet {

uint64_t size_of(const Archive& archive, const RecordedFile& file) {
  uint64_t size = 0;
  // No sound blob is larger than a block, and the bound keeps a lying index from overflowing this.
  for (const uint32_t blob : file.blobs) size += std::min(archive.blob(blob).size, kMaxBlockBytes);
  return size;
}

uint64_t size_of(const Archive& archive, const CacheEntry& entry) {
  uint64_t size = 0;
  for (const RecordedFile& file : entry.files) size += size_of(archive, file);
  return size;
}

void copy_bytes(const Archive& archive, uint64_t start,
                const std::function<void(std::string_view)>& append) {
  constexpr uint64_t kPiece = 1 << 20;
  const uint64_t end = archive.file_size();
  for (uint64_t at = start; at < end; at += kPiece) {
    throw_if_interrupted();
    append(naming(archive.label(),
                  [&] { return archive.storage().read(at, std::min(kPiece, end - at)); }));
  }
}

std::shared_ptr<const Archive> open_archive(const std::string& path, const Trust& trust) {
  // It may hold a password, so it is not shown.
  if (path.find("://") != std::string::npos)
    misuse("this takes a file, and not an address. `cubinet merge ADDRESS -o FILE` fetches one.");
  return naming(path, [&] {
    auto archive = std::make_shared<const Archive>(Storage::file(path));
    if (const auto objection = trust.objection(*archive))
      stop("{} {}. {}", path, *objection, kTrustFix);
    for (const Entry* entry : archive->entries()) archive->block(archive->blob(entry->blob).block);
    for (const CacheEntry* entry : archive->cache_entries()) size_of(*archive, *entry);
    if (archive->cut_short())
      warn(path + " is cut short, so some artifacts are lost. Copy it again.");
    return archive;
  });
}

Contents read_contents(const std::string& path, const std::function<bool(const Entry&)>& keep,
                       ByteProgress* progress) {
  return read_contents(open_archive(path), keep, progress);
}

Contents read_contents(const std::shared_ptr<const Archive>& archive,
                       const std::function<bool(const Entry&)>& keep, ByteProgress* progress) {
  const std::string& path = archive->label();
  Contents contents{archive->set().name, archive->set().version, archive->shard(), {}, {}};
  std::map<uint32_t, uint32_t> module_of_blob;
  for (const Entry* entry : archive->entries()) {
    if (keep && !keep(*entry)) continue;
    contents.entries.push_back(*entry);
    module_of_blob[entry->blob];
  }
  for (uint32_t blob = 0; !keep && blob < archive->blob_count(); ++blob) {
    if (!naming(path, [&] { return archive->blob(blob).path; }).empty()) module_of_blob[blob];
  }
  if (!keep) {
    contents.parts = archive->parts();
    contents.origins = archive->origins();
    for (const CacheEntry* entry : archive->cache_entries())
      contents.cache_entries.push_back(*entry);
    for_each_blob(contents.cache_entries, [&](uint32_t blob) { module_of_blob[blob]; });
  }
  for (auto& [blob, module] : module_of_blob) {
    const auto read = [archive, blob = blob] {
      return naming(archive->label(), [&] { return archive->read(blob); });
    };
    const std::string code = read();
    if (progress != nullptr) progress->add(code.size());
    module = contents.modules.size();
    contents.modules.push_back({archive->blob(blob).path, code.size(), digest_of(code), read});
  }
  for (Entry& entry : contents.entries) entry.blob = module_of_blob[entry.blob];
  for_each_blob(contents.cache_entries, [&](uint32_t& blob) { blob = module_of_blob[blob]; });
  return contents;
}

}  // namespace cubinet
