// Writes archives record by record, including ones that the packager never would: uncompressed,
// with every codec, or with an index that lies. Digests are always made to match.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "format/recorded.hpp"

namespace cubinet::test {

struct Artifact {
  Entry entry;
  std::string code;
};

struct Forge {
  SetInfo set{"forged", "1.0"};
  std::vector<Entry> entries;
  std::vector<Blob> blobs;
  std::vector<Block> blocks;
  std::vector<CacheEntry> cache_entries;
  std::string data;  // the blocks' stored bytes
  std::vector<Section> more_sections;
  size_t records_per_page = 1000;
  std::function<void(Page&)> edit_page;

  // Gives the artifact a block of its own. `base` is the content of the block before it.
  Forge& add(const Artifact& artifact, Codec codec = Codec::stored, const std::string& base = {});
  std::string bytes() const;
};

}  // namespace cubinet::test
