#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "format/recorded.hpp"
#include "format/records.hpp"
#include "format/signature.hpp"
#include "format/storage.hpp"

namespace cubinet {

// Reads one archive, for the loader and every verb alike. records.hpp has the format.
//
// An archive may be large and a program may need one kernel of it, so this reads lazily: opening
// reads the directory, selecting reads a kernel's pages, and loading reads one block. The file may
// come from anywhere and change while it is open, so each piece is checked against its digest as it
// is read. Thread-safe. Errors do not name the archive: callers add label().
class Archive {
 public:
  explicit Archive(Storage storage);

  const std::string& label() const { return storage_.label(); }
  uint64_t file_size() const { return storage_.size(); }
  const SetInfo& set() const { return set_; }
  const std::optional<Shard>& shard() const { return shard_; }
  // The directory's digest, which stands for every byte of the archive.
  const Digest& digest() const { return digest_; }
  const std::string& directory() const { return directory_; }
  const Storage& storage() const { return storage_; }

  // Whether it has signatures, sound or not.
  bool is_signed() const { return is_signed_; }
  // The keys that signed it. Throws if any signature does not hold.
  std::vector<PublicKey> signers() const { return signers_of(directory_); }

  // The entries whose variant key starts with `prefix`, in index order. With `damage`, a page that
  // cannot be read is reported there and the others are still returned.
  std::vector<const Entry*> entries(std::string_view prefix = {},
                                    std::string* damage = nullptr) const;

  // Both are empty unless the archive is a recording. Each cache entry has a part and a file, and
  // its paths stay inside its cache.
  const std::vector<Part>& parts() const { return parts_; }
  std::vector<const CacheEntry*> cache_entries() const;
  const std::vector<Origin>& origins() const { return origins_; }

  uint32_t blob_count() const { return blobs_.starts.back(); }
  uint32_t block_count() const { return blocks_.starts.back(); }
  const Blob& blob(uint32_t index) const { return record(blobs_, index); }
  const Block& block(uint32_t index) const { return record(blocks_, index); }

  // The checked content of a block. The most recent few are kept.
  static constexpr size_t kRecentBlocks = 8;
  using Content = std::shared_ptr<const std::string>;
  Content content(uint32_t index) const;
  // Frees those, for a caller that stays alive long after it has read all it needs.
  void forget_contents() const;

  // The checked content of a blob.
  std::string read(uint32_t index) const;

  // Whether the file ends before its last block does.
  bool cut_short() const;

  // Checks every byte of the file, and returns the faults found.
  std::vector<std::string> verify() const;

 private:
  template <typename Record>
  struct Table {
    std::vector<Page> pages;
    std::vector<uint32_t> starts{0};  // the first record of each page, then the total
    mutable std::vector<std::unique_ptr<const std::vector<Record>>> decoded;
    void assign(std::string_view payload);
  };

  void read_directory(std::string_view directory);
  template <typename Record>
  const std::vector<Record>& page(const Table<Record>& table, size_t index) const;
  template <typename Record>
  const Record& record(const Table<Record>& table, uint32_t index) const;
  void check_order() const;
  std::string unpack(const Block& block, uint64_t origin, uint64_t limit,
                     std::string_view base = {}) const;

  Storage storage_;
  SetInfo set_;
  std::optional<Shard> shard_;
  std::vector<Part> parts_;
  std::vector<Origin> origins_;
  std::string directory_;
  Digest digest_{};
  bool is_signed_ = false;
  uint64_t pages_origin_ = 0;
  Table<Entry> entries_;
  Table<Blob> blobs_;
  Table<Block> blocks_;
  Table<CacheEntry> cache_entries_;

  mutable std::mutex mutex_;  // guards the caches; never held while reading or decompressing
  mutable std::deque<std::pair<uint32_t, Content>> recent_;
};

}  // namespace cubinet
