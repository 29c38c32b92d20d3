#include "archive/writer.hpp"

#include <zstd.h>
#include <utility>

#include <algorithm>
#include <map>
#include <memory>

#include "format/wire.hpp"
#include "system/failure.hpp"
#include "system/jobs.hpp"
#include "system/process.hpp"

namespace cubinet {
namespace {

// A block holds enough similar modules to compress well, and still decodes in about a millisecond.
constexpr uint64_t kBlockBytes = 1 << 20;
constexpr uint64_t kPageBytes = 32 << 10;
constexpr int kLevel = 19;

// Compresses, or takes the result from the store. `identity` must determine the content.
std::string compress(const Digest& identity, const std::function<std::string()>& content,
                     const Store* store) {
  const Digest key =
      Hasher().add(fmt::format("zstd {} -{}", ZSTD_versionNumber(), kLevel)).add(identity).finish();
  if (auto known = store == nullptr ? std::nullopt : store->get(key)) return std::move(*known);
  const std::string plain = content();
  std::string stored(ZSTD_compressBound(plain.size()), '\0');
  const size_t size =
      ZSTD_compress(stored.data(), stored.size(), plain.data(), plain.size(), kLevel);
  if (ZSTD_isError(size) != 0) stop("zstd failed: {}", ZSTD_getErrorName(size));
  stored.resize(size);
  if (store != nullptr) store->put(key, stored);
  return stored;
}

// Where each module goes.
struct Layout {
  std::vector<Entry> entries;  // sorted; `blob` is an index into `blobs`
  std::vector<Blob> blobs;
  std::vector<std::vector<const Module*>> blocks;
};

std::vector<Entry> sorted_entries(const std::vector<Entry>& entries) {
  std::map<std::pair<std::string, std::string>, const Entry*> by_key;
  for (const Entry& entry : entries) by_key[{entry.variant.key(), entry.target}] = &entry;
  std::vector<Entry> sorted;
  sorted.reserve(by_key.size());
  for (const auto& [key, entry] : by_key) sorted.push_back(*entry);
  return sorted;
}

// Variants of one kernel for one target are the most alike, so they lie together. Targets never
// share a block: a device reads only its own, and damage to one leaves the fallbacks whole.
Layout lay_out(const Contents& contents) {
  Layout layout{sorted_entries(contents.entries), {}, {}};
  std::map<std::string, std::vector<Entry*>> by_target;
  for (Entry& entry : layout.entries) by_target[entry.target].push_back(&entry);
  for (const auto& [target, entries] : by_target) {
    std::map<std::pair<Digest, std::string>, uint32_t> placed;
    uint64_t filled = kBlockBytes;
    for (Entry* entry : entries) {
      const Module& module = contents.modules[entry->blob];
      if (module.size > kMaxBlockBytes) {
        stop("{} is over the limit of {} MiB for one artifact", entry->variant.label(),
             kMaxBlockBytes >> 20);
      }
      const auto [slot, added] =
          placed.try_emplace({module.digest, module.path}, layout.blobs.size());
      entry->blob = slot->second;
      if (!added) continue;
      if (filled + module.size > kBlockBytes) {
        layout.blocks.emplace_back();
        filled = 0;
      }
      layout.blobs.push_back(
          {static_cast<uint32_t>(layout.blocks.size() - 1), filled, module.size, module.path});
      layout.blocks.back().push_back(&module);
      filled += module.size;
    }
  }
  return layout;
}

// Appends tables to the index, page by page.
class IndexWriter {
 public:
  IndexWriter(unsigned jobs, const Store* store) : jobs_(jobs), store_(store) {}

  template <typename Record>
  Section add(SectionTag tag, const std::vector<Record>& records) {
    std::vector<Page> pages;
    std::vector<std::string> bodies;
    for (const Record& record : records) {
      if (bodies.empty() || bodies.back().size() >= kPageBytes) {
        pages.emplace_back();
        bodies.emplace_back();
        if constexpr (std::is_same_v<Record, Entry>) pages.back().first_key = record.variant.key();
      }
      bodies.back() += encode(record);
      ++pages.back().records;
    }
    parallel_for(pages.size(), jobs_, [&](size_t i) {
      std::string plain = encode(pages[i].records) + bodies[i];
      if (plain.size() > kMaxPageBytes) {
        stop("an index record is over the limit of {} MiB. Shorten its names.",
             kMaxPageBytes >> 20);
      }
      bodies[i] = compress(
          digest_of(plain), [&] { return plain; }, store_);
      pages[i].block = {0, bodies[i].size(), plain.size(), Codec::zstd, 0, digest_of(bodies[i])};
    });
    for (size_t i = 0; i < pages.size(); ++i) {
      pages[i].block.offset = bytes.size();
      bytes += bodies[i];
    }
    return {tag, false, encode(pages)};
  }

  std::string bytes;

 private:
  unsigned jobs_;
  const Store* store_;
};

}  // namespace

PackedArchive::PackedArchive(const Contents& contents, unsigned jobs, const Store* store) {
  const Layout layout = lay_out(contents);
  std::vector<Block> blocks(layout.blocks.size());
  blocks_.resize(blocks.size());
  parallel_for(blocks.size(), jobs, [&](size_t i) {
    Hasher identity;
    uint64_t size = 0;
    for (const Module* module : layout.blocks[i]) {
      identity.add(module->digest);
      size += module->size;
    }
    const auto content = [&] {
      std::string plain;
      for (const Module* module : layout.blocks[i]) plain += module->read();
      return plain;
    };
    const std::string stored = compress(identity.finish(), content, store);
    blocks[i] = {0, stored.size(), size, Codec::zstd, 0, digest_of(stored)};
    blocks_[i] = spool_.add(stored);
  });
  for (Block& block : blocks) block.offset = std::exchange(size_, size_ + block.stored_size);

  IndexWriter index(jobs, store);
  std::vector<Section> sections{index.add(SectionTag::entries, layout.entries),
                                index.add(SectionTag::blobs, layout.blobs),
                                index.add(SectionTag::blocks, blocks)};
  sections.push_back({SectionTag::set, false,
                      encode(SetInfo{contents.name, contents.version, index.bytes.size()})});
  if (contents.shard) sections.push_back({SectionTag::shard, true, encode(*contents.shard)});
  const std::string directory = encode(sections);
  if (directory.size() > kMaxDirectoryBytes) {
    stop("the index's directory is over the limit of {} MiB. Split the manifest.",
         kMaxDirectoryBytes >> 20);
  }
  const Header header{.directory_size = static_cast<uint32_t>(directory.size()),
                      .directory_digest = digest_of(directory)};
  head_ =
      std::string(reinterpret_cast<const char*>(&header), sizeof header) + directory + index.bytes;
  size_ += head_.size();
}

void PackedArchive::write(const fs::path& path) const {
  NewFile file(path);
  file.append(head_);
  for (const Spool::Place& place : blocks_) {
    throw_if_interrupted();
    file.append(spool_.get(place));
  }
  file.publish(true);
}

}  // namespace cubinet
