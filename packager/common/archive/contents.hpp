// What an archive holds, apart from how it is stored.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/system/byte_progress.hpp"
#include "format/archive.hpp"
#include "select/trust.hpp"

namespace cubinet {

// A cubin, a PTX file or a stretch of a recorded file, read only when its block is packed.
struct Module {
  std::string path;  // of an imported file, which is packed even if no entry refers to it
  uint64_t size = 0;
  Digest digest{};
  std::function<std::string()> read;
};

struct Contents {
  std::string name;
  std::string version;
  std::optional<Shard> shard;
  std::vector<Entry> entries;  // in any order; `blob` is an index into `modules`
  std::vector<Module> modules;
  std::vector<Part> parts;
  std::vector<CacheEntry> cache_entries;  // in any order; their `blobs` index `modules` too
  std::vector<Origin> origins;
};

template <typename Visit>
void for_each_blob(std::vector<CacheEntry>& entries, const Visit& visit) {
  for (CacheEntry& entry : entries) {
    for (RecordedFile& file : entry.files) {
      for (uint32_t& blob : file.blobs) visit(blob);
    }
  }
}

// Unpacked bytes.
uint64_t size_of(const Archive& archive, const RecordedFile& file);
uint64_t size_of(const Archive& archive, const CacheEntry& entry);

// Hands over an archive's stored bytes from `start` on, in pieces. Its errors name the file.
void copy_bytes(const Archive& archive, uint64_t start,
                const std::function<void(std::string_view)>& append);

// Opens an archive, and refuses one that `trust` objects to. Its errors name the file.
std::shared_ptr<const Archive> open_archive(const std::string& path, const Trust& trust = {});

// Reads and checks an archive's artifacts: those that `keep` accepts, or everything.
Contents read_contents(const std::string& path, const std::function<bool(const Entry&)>& keep = {},
                       ByteProgress* progress = nullptr);
Contents read_contents(const std::shared_ptr<const Archive>& archive,
                       const std::function<bool(const Entry&)>& keep = {},
                       ByteProgress* progress = nullptr);

}  // namespace cubinet
