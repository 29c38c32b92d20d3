#include "support/forge.hpp"

#include <zstd.h>

#include <algorithm>
#include <memory>

#include "format/wire.hpp"

namespace cubinet::test {
namespace {

std::string compress(const std::string& content, Codec codec, const std::string& base) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (codec == Codec::zstd_prefix) ZSTD_CCtx_refPrefix(context.get(), base.data(), base.size());
  std::string stored(ZSTD_compressBound(content.size()), '\0');
  stored.resize(
      ZSTD_compress2(context.get(), stored.data(), stored.size(), content.data(), content.size()));
  return stored;
}

template <typename Record>
Section table(const Forge& forge, SectionTag tag, const std::vector<Record>& records,
              std::string& index) {
  std::vector<Page> pages;
  for (size_t first = 0; first < records.size(); first += forge.records_per_page) {
    const size_t count = std::min(forge.records_per_page, records.size() - first);
    const std::string body = encode(std::vector(&records[first], &records[first] + count));
    Page page{{index.size(), body.size(), body.size(), Codec::stored, 0, digest_of(body)},
              static_cast<uint32_t>(count)};
    if constexpr (std::is_same_v<Record, Entry>) page.first_key = records[first].variant.key();
    if (forge.edit_page) forge.edit_page(page);
    pages.push_back(page);
    index += body;
  }
  return {tag, false, encode(pages)};
}

}  // namespace

Forge& Forge::add(const Artifact& artifact, Codec codec, const std::string& base) {
  const std::string& code = artifact.code;
  const std::string stored = codec == Codec::stored ? code : compress(code, codec, base);
  const auto block = static_cast<uint32_t>(blocks.size());
  blocks.push_back({data.size(), stored.size(), code.size(), codec, base.empty() ? 0 : block - 1,
                    digest_of(stored)});
  data += stored;
  entries.push_back(artifact.entry);
  entries.back().blob = blobs.size();
  blobs.push_back({block, 0, code.size()});
  return *this;
}

std::string Forge::bytes() const {
  std::vector<Entry> sorted = entries;
  std::ranges::stable_sort(sorted, {},
                           [](const Entry& e) { return std::pair(e.variant.key(), e.target); });
  std::string index;
  std::vector<Section> sections{table(*this, SectionTag::entries, sorted, index),
                                table(*this, SectionTag::blobs, blobs, index),
                                table(*this, SectionTag::blocks, blocks, index)};
  if (!cache_entries.empty())
    sections.push_back(table(*this, SectionTag::cache_entries, cache_entries, index));
  sections.push_back(
      {SectionTag::set, false, encode(SetInfo{set.name, set.version, index.size()})});
  sections.insert(sections.end(), more_sections.begin(), more_sections.end());
  return head_of(encode(sections)) + index + data;
}

}  // namespace cubinet::test
