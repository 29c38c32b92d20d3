// Where an archive's bytes go.
#pragma once

#include <span>

#include "format/archive.hpp"

namespace cubinet {

struct Footprint {
  uint64_t size = 0;  // of its cubin or PTX
  double packed = 0;  // its share of its block, which is divided in proportion to size
};

// An archive's entries, and the footprint of each.
struct Inventory {
  Inventory() = default;
  explicit Inventory(const Archive& archive);
  Inventory(std::vector<Entry> listed, std::span<const Blob> blobs, std::span<const Block> blocks);

  std::vector<Entry> entries;
  std::vector<Footprint> footprints;
};

// The artifacts of one kernel implementation for one target.
struct Contributor {
  Variant kernel;  // without parameters
  std::string target;
  size_t variants = 0;
  Footprint total;
  uint32_t registers = 0;  // the most of any
  uint32_t spill_bytes = 0;
};

// Largest first.
std::vector<Contributor> contributors(const Inventory& inventory);

}  // namespace cubinet
