#include "common/archive/writer.hpp"

#include <zstd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "common/archive/layout.hpp"
#include "common/system/byte_progress.hpp"
#include "common/system/failure.hpp"
#include "common/system/jobs.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

// Following a chain of bases reads several pages of blocks, so those are small.
template <typename Record>
constexpr uint64_t kPageBytes = std::is_same_v<Record, Block> ? 4 << 10 : 32 << 10;

std::string compress(std::string_view plain, int level, std::string_view base = {},
                     bool long_range = false) {
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                   ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  if (long_range) {
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
    const uint64_t window = std::max<uint64_t>(base.size() + plain.size(), kRecordedBlockBytes);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, std::bit_width(window - 1));
  }
  ZSTD_CCtx_refPrefix(context.get(), base.data(), base.size());
  std::string stored(ZSTD_compressBound(plain.size()), '\0');
  const size_t size =
      ZSTD_compress2(context.get(), stored.data(), stored.size(), plain.data(), plain.size());
  if (ZSTD_isError(size) != 0) stop("zstd failed: {}", ZSTD_getErrorName(size));
  stored.resize(size);
  return stored;
}

// Calls `make`, or takes its result from the store. `identity` must determine that result.
std::string remembered(const Store* store, const Digest& identity,
                       const std::function<std::string()>& make) {
  if (store == nullptr) return make();
  const Digest key =
      Hasher().add(fmt::format("zstd {}", ZSTD_versionNumber())).add(identity).finish();
  if (auto known = store->get(key)) return std::move(*known);
  std::string stored = make();
  store->put(key, stored);
  return stored;
}

std::string stored_form(const PlannedBlock& block, const Layout& layout, const Store* store) {
  const PlannedBlock* base = block.base ? &layout.blocks[*block.base] : nullptr;
  Hasher identity;
  for (const Module* module : block.modules) identity.add(module->digest);
  identity.add(std::to_string(block.level));
  if (base != nullptr) identity.add(base->modules[0]->digest);
  return remembered(store, identity.finish(), [&] {
    return compress(block.read(), block.level, base == nullptr ? "" : base->read(),
                    block.long_range);
  });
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
      if (bodies.empty() || bodies.back().size() >= kPageBytes<Record>) {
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
      bodies[i] = remembered(store_, digest_of(plain), [&] { return compress(plain, kBestLevel); });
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

PackedArchive::PackedArchive(const Contents& contents, unsigned jobs, const Store* store,
                             const std::optional<SecretKey>& key) {
  Layout layout = lay_out(contents, jobs);
  std::vector<Block> blocks(layout.blocks.size());
  blocks_.resize(blocks.size());
  uint64_t largest = 0;
  uint64_t total = 0;
  for (const PlannedBlock& block : layout.blocks) {
    largest = std::max(largest, block.size());
    total += block.size();
  }
  ByteProgress progress("compressing", total);
  parallel_for(blocks.size(), packing_jobs(jobs, largest), [&](size_t i) {
    const PlannedBlock& block = layout.blocks[i];
    const std::string stored = stored_form(block, layout, store);
    blocks[i] = {0,
                 stored.size(),
                 block.size(),
                 block.base ? Codec::zstd_prefix : Codec::zstd,
                 block.base.value_or(0),
                 digest_of(stored)};
    blocks_[i] = spool_.add(stored);
    progress.add(block.size());
    throw_if_interrupted();
  });
  for (Block& block : blocks) block.offset = std::exchange(size_, size_ + block.stored_size);

  IndexWriter index(jobs, store);
  std::vector<Section> sections{index.add(SectionTag::entries, layout.entries),
                                index.add(SectionTag::blobs, layout.blobs),
                                index.add(SectionTag::blocks, blocks)};
  if (!layout.parts.empty()) {
    // Not optional: an earlier release would take a recording for an empty archive.
    sections.push_back(index.add(SectionTag::cache_entries, layout.cache_entries));
    sections.push_back({SectionTag::parts, false, encode(layout.parts)});
    if (!contents.origins.empty())
      sections.push_back({SectionTag::origins, true, encode(contents.origins)});
  }
  if (std::ranges::any_of(layout.entries, [](const Entry& entry) {
        return !entry.module.empty() || entry.compiled.hidden_arguments > 0;
      })) {
    sections.push_back({SectionTag::launch_rules, false, ""});
  }
  if (std::ranges::any_of(layout.entries, &Compiled::is_cooperative, &Entry::compiled))
    sections.push_back({SectionTag::cooperative_launches, false, ""});
  sections.push_back({SectionTag::set, false,
                      encode(SetInfo{contents.name, contents.version, index.bytes.size()})});
  if (contents.shard) sections.push_back({SectionTag::shard, true, encode(*contents.shard)});
  const std::string directory = encode(sections);
  if (directory.size() > kMaxDirectoryBytes) {
    stop("the index's directory is over the limit of {} MiB. Split the manifest.",
         kMaxDirectoryBytes >> 20);
  }
  head_ = (key ? key->signed_head(directory) : head_of(directory)) + index.bytes;
  size_ += head_.size();
  inventory_ = Inventory(std::move(layout.entries), layout.blobs, blocks);
}

void PackedArchive::expect_at_most(uint64_t limit) const {
  if (size_ <= limit) return;
  constexpr size_t kShown = 10;
  std::vector<Contributor> largest = contributors(inventory_);
  largest.resize(std::min(largest.size(), kShown));
  std::string list;
  for (const Contributor& each : largest) {
    list += fmt::format("\n{:>12}  {} {} ({})", size_text(each.total.packed), each.kernel.label(),
                        each.target, counted(each.variants, "variant"));
  }
  const std::string advice = list.empty() ? "Raise the limit."
                                          : fmt::format(
                                                "Drop variants or targets, or raise the limit. "
                                                "Beside an index of {}, the largest are:{}",
                                                size_text(head_.size()), list);
  stop("the archive would have {} bytes ({}), and --max-size allows {}, so it was not written. {}",
       size_, size_text(size_), limit, advice);
}

void PackedArchive::write(const fs::path& path) const {
  NewFile file(path);
  write_to([&](std::string_view bytes) { file.append(bytes); });
  file.publish(true);
}

void PackedArchive::write_to(const std::function<void(std::string_view)>& append) const {
  append(head_);
  for (const Spool::Place& place : blocks_) {
    throw_if_interrupted();
    append(spool_.get(place));
  }
}

}  // namespace cubinet
