// Which block each module goes in. The result depends on the contents alone, not on their order.
#pragma once

#include "common/archive/contents.hpp"

namespace cubinet {

struct PlannedBlock {
  std::vector<const Module*> modules;
  std::optional<uint32_t> base;  // an earlier block that it is compressed against
  int level = 0;                 // zstd's
  bool long_range = false;       // whether to look for matches across the whole block and its base

  uint64_t size() const;
  std::string read() const;
};

struct Layout {
  std::vector<Entry> entries;  // sorted; `blob` is an index into `blobs`
  std::vector<Blob> blobs;
  std::vector<PlannedBlock> blocks;
  std::vector<Part> parts;                // sorted
  std::vector<CacheEntry> cache_entries;  // sorted; their `blobs` are indices into `blobs`
};

// The size of a recording's blocks. Larger files are cut into stretches of this size.
inline constexpr uint64_t kRecordedBlockBytes = 64 << 20;

inline constexpr int kBestLevel = 19;

Layout lay_out(const Contents& contents, unsigned jobs);

// How many of `jobs` can work on modules this large within the memory that packing may use.
unsigned packing_jobs(unsigned jobs, uint64_t largest);

}  // namespace cubinet
