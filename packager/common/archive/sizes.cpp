#include "common/archive/sizes.hpp"

#include <algorithm>
#include <map>

namespace cubinet {

Inventory::Inventory(std::vector<Entry> listed, std::span<const Blob> blobs,
                     std::span<const Block> blocks)
    : entries(std::move(listed)) {
  std::vector<double> claimed(blocks.size());
  for (const Entry& entry : entries) claimed[blobs[entry.blob].block] += blobs[entry.blob].size;
  for (const Entry& entry : entries) {
    const Blob& blob = blobs[entry.blob];
    const double share = blob.size / std::max(claimed[blob.block], 1.0);
    footprints.push_back({blob.size, share * blocks[blob.block].stored_size});
  }
}

Inventory::Inventory(const Archive& archive) {
  std::vector<Entry> listed;
  // These grow with the records that are really there, whatever count the directory claims.
  std::vector<Blob> blobs;
  std::vector<Block> blocks;
  for (const Entry* entry : archive.entries()) listed.push_back(*entry);
  while (blobs.size() < archive.blob_count()) blobs.push_back(archive.blob(blobs.size()));
  while (blocks.size() < archive.block_count()) blocks.push_back(archive.block(blocks.size()));
  *this = Inventory(std::move(listed), blobs, blocks);
}

std::vector<Contributor> contributors(const Inventory& inventory) {
  std::vector<Contributor> all;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (size_t i = 0; i < inventory.entries.size(); ++i) {
    const Entry& entry = inventory.entries[i];
    const Variant kernel{entry.variant.kernel, entry.variant.implementation, {}};
    const auto [place, added] = places.try_emplace({kernel.key(), entry.target}, all.size());
    if (added) all.push_back({kernel, entry.target});
    Contributor& group = all[place->second];
    ++group.variants;
    group.total.size += inventory.footprints[i].size;
    group.total.packed += inventory.footprints[i].packed;
    group.registers = std::max(group.registers, entry.compiled.registers);
    group.spill_bytes = std::max(group.spill_bytes, entry.compiled.spill_bytes);
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const Contributor& c) { return c.total.packed; });
  return all;
}

}  // namespace cubinet
