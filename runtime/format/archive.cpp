#include "format/archive.hpp"

#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "format/error.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

void check_limit(const char* what, uint64_t size, uint64_t limit) {
  if (size > limit) {
    fail(CUBINET_DAMAGED, what, " claims ", size, " bytes; the limit is ", limit >> 20, " MiB");
  }
}

bool has_base(const Block& block) { return block.codec == Codec::zstd_prefix; }

// A new context asks the CPU for its features, which in a virtual machine takes longer than
// decompressing a page. So the last one is kept.
auto borrow_context() {
  static std::atomic<ZSTD_DCtx*> spare = nullptr;
  const auto give_back = [](ZSTD_DCtx* used) {
    ZSTD_DCtx_reset(used, ZSTD_reset_session_and_parameters);
    ZSTD_freeDCtx(spare.exchange(used));
  };
  ZSTD_DCtx* context = spare.exchange(nullptr);
  if (context == nullptr) context = ZSTD_createDCtx();
  if (context == nullptr) throw std::bad_alloc();
  return std::unique_ptr<ZSTD_DCtx, decltype(give_back)>(context, give_back);
}

std::string decompress(const Block& block, std::string_view stored, std::string_view base) {
  if (ZSTD_getFrameContentSize(stored.data(), stored.size()) != block.size) {
    fail(CUBINET_DAMAGED, "a block's size is not the one in the index");
  }
  const auto context = borrow_context();
  if (has_base(block)) ZSTD_DCtx_refPrefix(context.get(), base.data(), base.size());
  std::string content(block.size, '\0');
  if (ZSTD_decompressDCtx(context.get(), content.data(), content.size(), stored.data(),
                          stored.size()) != block.size) {
    fail(CUBINET_DAMAGED, "a block does not decompress");
  }
  return content;
}

// Relative, with no empty, "." or ".." component.
bool is_plain_path(const std::string& path) {
  const std::string framed = '/' + path + '/';
  return path.find('\0') == std::string::npos &&
         std::ranges::all_of(std::array{"//", "/./", "/../"}, [&](const char* component) {
           return framed.find(component) == std::string::npos;
         });
}

}  // namespace

template <typename Record>
void Archive::Table<Record>::assign(std::string_view payload) {
  pages = decode<std::vector<Page>>(payload);
  decoded.resize(pages.size());
  starts = {0};
  for (const Page& page : pages) {
    if (page.records > UINT32_MAX - starts.back()) {
      fail(CUBINET_DAMAGED, "the index claims more than ", UINT32_MAX, " records");
    }
    starts.push_back(starts.back() + page.records);
  }
}

Archive::Archive(Storage storage) : storage_(std::move(storage)) {
  const std::string start = storage_.read(0, std::min<uint64_t>(file_size(), kMagic.size()));
  if (!std::equal(start.begin(), start.end(), kMagic.begin())) {
    fail(CUBINET_DAMAGED, "not a cubinet archive");
  }
  Header header;
  std::memcpy(&header, storage_.read(0, sizeof header).data(), sizeof header);
  if (header.version != kFormatVersion) {
    fail(CUBINET_UNKNOWN_FORMAT, "has format version ", header.version, ", and this cubinet reads ",
         kFormatVersion, "; upgrade cubinet");
  }
  check_limit("the directory", header.directory_size, kMaxDirectoryBytes);
  directory_ = storage_.read(sizeof header, header.directory_size);
  if (digest_of(directory_) != header.directory_digest) {
    fail(CUBINET_DAMAGED, "the directory does not match its digest");
  }
  digest_ = header.directory_digest;
  pages_origin_ = sizeof header + directory_.size();
  read_directory(directory_);
}

void Archive::read_directory(std::string_view directory) {
  for (const Section& section : decode<std::vector<Section>>(directory)) {
    switch (section.tag) {
      case SectionTag::set: set_ = decode<SetInfo>(section.payload); break;
      case SectionTag::entries: entries_.assign(section.payload); break;
      case SectionTag::blobs: blobs_.assign(section.payload); break;
      case SectionTag::blocks: blocks_.assign(section.payload); break;
      case SectionTag::shard: shard_ = decode<Shard>(section.payload); break;
      case SectionTag::parts: parts_ = decode<std::vector<Part>>(section.payload); break;
      case SectionTag::cache_entries: cache_entries_.assign(section.payload); break;
      case SectionTag::origins: origins_ = decode<std::vector<Origin>>(section.payload); break;
      case SectionTag::signatures: is_signed_ = true; break;
      case SectionTag::launch_rules:
      case SectionTag::cooperative_launches: break;
      default:
        if (!section.optional) {
          fail(CUBINET_UNKNOWN_FORMAT, "needs section ", static_cast<uint32_t>(section.tag),
               ", which this cubinet does not know; upgrade cubinet");
        }
    }
  }
  if (set_.name.empty()) fail(CUBINET_DAMAGED, "the directory names no kernel set");
}

std::string Archive::unpack(const Block& block, uint64_t origin, uint64_t limit,
                            std::string_view base) const {
  check_limit("a block", std::max(block.size, block.stored_size), limit);
  std::string stored = storage_.read(origin + block.offset, block.stored_size);
  if (digest_of(stored) != block.digest) {
    fail(CUBINET_DAMAGED, "the block at byte ", origin + block.offset,
         " does not match its digest");
  }
  if (block.codec > Codec::zstd_prefix) {
    fail(CUBINET_UNKNOWN_FORMAT, "uses codec ", static_cast<int>(block.codec),
         ", which this cubinet does not know; upgrade cubinet");
  }
  return block.codec == Codec::stored ? stored : decompress(block, stored, base);
}

template <typename Record>
const std::vector<Record>& Archive::page(const Table<Record>& table, size_t index) const {
  auto& slot = table.decoded[index];
  if (const std::lock_guard lock(mutex_); slot) return *slot;
  const Page& page = table.pages[index];
  auto records = decode<std::vector<Record>>(unpack(page.block, pages_origin_, kMaxPageBytes));
  if (records.size() != page.records) fail(CUBINET_DAMAGED, "an index page is malformed");
  const std::lock_guard lock(mutex_);
  if (!slot) slot = std::make_unique<const std::vector<Record>>(std::move(records));
  return *slot;
}

template <typename Record>
const Record& Archive::record(const Table<Record>& table, uint32_t index) const {
  if (index >= table.starts.back()) fail(CUBINET_DAMAGED, "the index refers to a missing record");
  const size_t number = std::ranges::upper_bound(table.starts, index) - table.starts.begin() - 1;
  return page(table, number)[index - table.starts[number]];
}
template const Blob& Archive::record(const Table<Blob>&, uint32_t) const;
template const Block& Archive::record(const Table<Block>&, uint32_t) const;

std::vector<const Entry*> Archive::entries(std::string_view prefix, std::string* damage) const {
  const std::vector<Page>& pages = entries_.pages;
  // The first match may be at the end of the page before the first one that starts with a match.
  const size_t after =
      std::ranges::partition_point(pages, [&](const Page& p) { return p.first_key < prefix; }) -
      pages.begin();
  std::vector<const Entry*> found;
  for (size_t i = after == 0 ? 0 : after - 1; i < pages.size(); ++i) {
    if (i >= after && !pages[i].first_key.starts_with(prefix)) break;
    const bool whole =
        i >= after && i + 1 < pages.size() && pages[i + 1].first_key.starts_with(prefix);
    try {
      for (const Entry& entry : page(entries_, i)) {
        if (whole || entry.variant.key().starts_with(prefix)) found.push_back(&entry);
      }
    } catch (const Error& error) {
      if (damage == nullptr) throw;
      *damage = error.what();
    }
  }
  return found;
}

std::vector<const CacheEntry*> Archive::cache_entries() const {
  std::vector<const CacheEntry*> found;
  for (size_t i = 0; i < cache_entries_.pages.size(); ++i) {
    for (const CacheEntry& entry : page(cache_entries_, i)) {
      if (entry.part >= parts_.size() || entry.files.empty()) {
        fail(CUBINET_DAMAGED, "a recorded entry has no part or no file");
      }
      for (const RecordedFile& file : entry.files) {
        if (is_plain_path(file.path)) continue;
        fail(CUBINET_DAMAGED, "has a file at '", file.path, "', which leads out of its folder");
      }
      found.push_back(&entry);
    }
  }
  return found;
}

Archive::Content Archive::content(uint32_t index) const {
  {
    const std::lock_guard lock(mutex_);
    const auto hit = std::ranges::find(recent_, index, &std::pair<uint32_t, Content>::first);
    if (hit != recent_.end()) {
      std::rotate(recent_.begin(), hit, hit + 1);
      return recent_.front().second;
    }
  }
  // The whole chain is measured, so that the answer does not depend on what is cached.
  int depth = 0;
  for (uint32_t link = index; has_base(block(link)); link = block(link).base) {
    if (block(link).base >= link || ++depth > kMaxBaseDepth) {
      fail(CUBINET_DAMAGED, "a block's bases loop or run deeper than ", kMaxBaseDepth);
    }
  }
  const Block& stored = block(index);
  const Content base = has_base(stored) ? content(stored.base) : nullptr;
  auto unpacked = std::make_shared<const std::string>(unpack(
      stored, pages_origin_ + set_.index_size, kMaxBlockBytes, base ? *base : std::string_view()));
  const std::lock_guard lock(mutex_);
  recent_.emplace_front(index, unpacked);
  if (recent_.size() > kRecentBlocks) recent_.pop_back();
  return unpacked;
}

void Archive::forget_contents() const {
  const std::lock_guard lock(mutex_);
  recent_.clear();
}

std::string Archive::read(uint32_t index) const {
  const Blob& place = blob(index);
  const Content whole = content(place.block);
  if (place.offset > whole->size() || place.size > whole->size() - place.offset) {
    fail(CUBINET_DAMAGED, "a blob lies outside its block");
  }
  return whole->substr(place.offset, place.size);
}

// Lookups rely on this order. They do not check it, as that would mean reading every page.
void Archive::check_order() const {
  std::optional<std::pair<std::string, std::string>> previous;
  for (size_t i = 0; i < entries_.pages.size(); ++i) {
    const std::vector<Entry>& records = page(entries_, i);
    bool ordered = !records.empty() && records[0].variant.key() == entries_.pages[i].first_key;
    for (const Entry& entry : records) {
      std::pair place(entry.variant.key(), entry.target);
      const auto separators = 1 + 2 * std::ssize(entry.variant.params);
      ordered = ordered && previous < place && std::ranges::count(place.first, '\0') == separators;
      previous = std::move(place);
    }
    if (!ordered) fail(CUBINET_DAMAGED, "the index is out of order");
  }
}

bool Archive::cut_short() const {
  if (block_count() == 0) return false;
  const Block& last = block(block_count() - 1);
  return pages_origin_ + set_.index_size + last.offset + last.stored_size > file_size();
}

std::vector<std::string> Archive::verify() const {
  std::vector<std::string> faults;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      if (std::ranges::count(faults, error.what()) == 0) faults.emplace_back(error.what());
    }
  };

  attempt([&] { signers(); });

  // Pages and blocks lie end to end, so their digests cover the rest of the file.
  uint64_t end = 0;
  const auto follow = [&](const Block& next) {
    if (next.offset != end) fail(CUBINET_DAMAGED, "has bytes that no digest covers");
    end += next.stored_size;
  };
  const auto check_pages = [&](const auto& table) {
    for (size_t i = 0; i < table.pages.size(); ++i) {
      attempt([&] {
        follow(table.pages[i].block);
        page(table, i);
      });
    }
  };
  check_pages(entries_);
  check_pages(blobs_);
  check_pages(blocks_);
  check_pages(cache_entries_);
  if (!faults.empty()) return faults;

  const uint64_t pages_size = std::exchange(end, 0);
  for (uint32_t i = 0; i < block_count(); ++i) {
    attempt([&] {
      follow(block(i));
      content(i);
    });
  }
  if (pages_size != set_.index_size || pages_origin_ + pages_size + end < file_size()) {
    faults.emplace_back("has bytes that no digest covers");
  }
  if (!faults.empty()) return faults;

  attempt([&] { check_order(); });
  for (uint32_t i = 0; i < blob_count(); ++i) attempt([&] { read(i); });
  for (const Entry* entry : entries()) attempt([&] { blob(entry->blob); });
  attempt([&] {
    for (const CacheEntry* entry : cache_entries()) {
      for (const RecordedFile& file : entry->files) {
        for (const uint32_t index : file.blobs) blob(index);
      }
    }
  });
  return faults;
}

}  // namespace cubinet
