#include "common/archive/layout.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "common/archive/similarity.hpp"
#include "common/system/byte_progress.hpp"
#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/jobs.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

// Start-up waits for one block to decode. Twice this size would save about 7% of the archive.
constexpr uint64_t kBlockBytes = 512 << 10;

// On imported files the best level saves about a tenth and takes twenty times as long, which is
// worth it only while that is a minute or so.
constexpr uint64_t kLargeImport = 128 << 20;
constexpr int kQuickLevel = 9;
// A library's images are few and large, and mostly have no near relative to be stored against. At
// the quick level they would take more room than nvcc gave them.
constexpr uint64_t kLargeFile = 1 << 20;
constexpr int kLargeFileLevel = 16;
// Recordings repeat themselves so much that the best level is several times as quick on them,
// except on Python's bytecode.
constexpr uint64_t kLargeRecording = 256 << 20;

std::vector<Entry> sorted_entries(const std::vector<Entry>& entries) {
  std::map<std::pair<std::string, std::string>, const Entry*> by_key;
  for (const Entry& entry : entries) by_key[{entry.variant.key(), entry.target}] = &entry;
  std::vector<Entry> sorted;
  sorted.reserve(by_key.size());
  for (const auto& [key, entry] : by_key) sorted.push_back(*entry);
  return sorted;
}

// Adds a module to the last block, of which `filled` bytes are taken.
void append(const Module& module, uint64_t& filled, Layout& layout) {
  layout.blobs.push_back(
      {static_cast<uint32_t>(layout.blocks.size() - 1), filled, module.size, ""});
  layout.blocks.back().modules.push_back(&module);
  filled += module.size;
}

// Variants of one kernel for one target are the most alike, so they lie together. Targets never
// share a block: a device reads only its own, and damage to one leaves the fallbacks whole.
void place_built(const Contents& contents, const std::vector<Entry*>& built, Layout& layout) {
  std::map<std::string, std::vector<Entry*>> by_target;
  for (Entry* entry : built) by_target[entry->target].push_back(entry);
  for (const auto& [target, entries] : by_target) {
    std::map<Digest, uint32_t> placed;
    uint64_t filled = 0;
    for (Entry* entry : entries) {
      const Module& module = contents.modules[entry->blob];
      if (module.size > kMaxBlockBytes) {
        stop("{} is over the limit of {} MiB for one artifact", entry->variant.label(),
             kMaxBlockBytes >> 20);
      }
      const auto [slot, added] = placed.try_emplace(module.digest, layout.blobs.size());
      entry->blob = slot->second;
      if (!added) continue;
      if (placed.size() == 1 || filled + module.size > kBlockBytes) {
        layout.blocks.push_back({{}, {}, kBestLevel});
        filled = 0;
      }
      append(module, filled, layout);
    }
  }
}

// No manifest says which imported files are alike, so each is stored as its difference from the
// one whose content is nearest.
void place_imported(const Contents& contents, const std::vector<Entry*>& imported, unsigned jobs,
                    Layout& layout) {
  std::map<std::pair<uint64_t, Digest>, std::map<std::string, const Module*>> by_content;
  for (const Module& module : contents.modules) {
    if (!module.path.empty()) by_content[{module.size, module.digest}][module.path] = &module;
  }
  if (by_content.empty()) return;
  std::vector<const std::map<std::string, const Module*>*> files;
  uint64_t total = 0;
  for (const auto& [content, copies] : by_content) {
    files.push_back(&copies);
    total += content.first;
  }
  std::vector<Sketch> sketches(files.size());
  ByteProgress progress("looking for similar files", total);
  parallel_for(files.size(), packing_jobs(jobs, by_content.rbegin()->first.first), [&](size_t i) {
    sketches[i] = Sketch(files[i]->begin()->second->read());
    progress.add(sketches[i].size);
  });

  const size_t first = layout.blocks.size();
  std::map<std::pair<std::string, Digest>, uint32_t> blob_of;
  for (const Derivation& step : derive(sketches)) {
    for (const auto& [path, module] : *files[step.file]) {
      blob_of[{path, module->digest}] = layout.blobs.size();
      layout.blobs.push_back({static_cast<uint32_t>(layout.blocks.size()), 0, module->size, path});
    }
    const Module* module = files[step.file]->begin()->second;
    const bool large = module->size > kLargeFile;
    const int level = total <= kLargeImport ? kBestLevel : large ? kLargeFileLevel : kQuickLevel;
    layout.blocks.push_back({{module}, {}, level, large});
    if (step.base) layout.blocks.back().base = first + *step.base;
  }
  for (Entry* entry : imported) {
    const Module& module = contents.modules[entry->blob];
    entry->blob = blob_of.at({module.path, module.digest});
  }
}

void sort_recorded(const Contents& contents, Layout& layout) {
  std::map<std::string, uint32_t> places;
  const auto order = [](const Part& part) { return part.jit + '\0' + encode(part); };
  for (const Part& part : contents.parts) places[order(part)];
  layout.parts.resize(places.size());
  for (uint32_t next = 0; auto& [key, place] : places) place = next++;
  std::vector<uint32_t> moved;
  for (const Part& part : contents.parts) {
    moved.push_back(places[order(part)]);
    layout.parts[moved.back()] = part;
  }
  layout.cache_entries = contents.cache_entries;
  for (CacheEntry& entry : layout.cache_entries) entry.part = moved[entry.part];
  std::ranges::sort(layout.cache_entries, {}, [](const CacheEntry& entry) {
    return std::tie(entry.part, entry.kind, entry.kernel, entry.identity());
  });
}

// A recording is unpacked whole, and one JIT's files often hold copies of another's, so its blocks
// are large and take all JITs together. Files with one extension lie side by side.
void place_recorded(const Contents& contents, Layout& layout) {
  std::map<std::pair<uint32_t, std::string>, std::vector<uint32_t*>> groups;
  std::map<Digest, uint64_t> sizes;
  for (CacheEntry& entry : layout.cache_entries) {
    for (RecordedFile& file : entry.files) {
      for (uint32_t& blob : file.blobs) {
        groups[{entry.part, fs::path(file.path).extension()}].push_back(&blob);
        sizes[contents.modules[blob].digest] = contents.modules[blob].size;
      }
    }
  }
  uint64_t total = 0;
  for (const auto& [digest, size] : sizes) total += size;
  std::map<Digest, uint32_t> placed;
  uint64_t filled = 0;
  for (const auto& [group, blobs] : groups) {
    const int level = total > kLargeRecording || group.second == ".pyc" ? kQuickLevel : kBestLevel;
    for (uint32_t* blob : blobs) {
      const Module& module = contents.modules[*blob];
      const auto [slot, added] = placed.try_emplace(module.digest, layout.blobs.size());
      *blob = slot->second;
      if (!added) continue;
      if (placed.size() == 1 || filled + module.size > kRecordedBlockBytes ||
          layout.blocks.back().level != level) {
        layout.blocks.push_back({{}, {}, level, true});
        filled = 0;
      }
      append(module, filled, layout);
    }
  }
}

}  // namespace

uint64_t PlannedBlock::size() const {
  uint64_t total = 0;
  for (const Module* module : modules) total += module->size;
  return total;
}

std::string PlannedBlock::read() const {
  std::string content = modules[0]->read();
  for (size_t i = 1; i < modules.size(); ++i) content += modules[i]->read();
  return content;
}

Layout lay_out(const Contents& contents, unsigned jobs) {
  Layout layout{sorted_entries(contents.entries), {}, {}};
  std::vector<Entry*> built;
  std::vector<Entry*> imported;
  for (Entry& entry : layout.entries) {
    (contents.modules[entry.blob].path.empty() ? built : imported).push_back(&entry);
  }
  place_built(contents, built, layout);
  place_imported(contents, imported, jobs, layout);
  sort_recorded(contents, layout);
  place_recorded(contents, layout);
  return layout;
}

// A job holds a block, its base and the result. zstd's tables grow with those, up to a bound.
unsigned packing_jobs(unsigned jobs, uint64_t largest) {
  constexpr uint64_t kBudget = 1 << 30;
  constexpr uint64_t kLargestTables = 96 << 20;
  const uint64_t each = 3 * largest + std::min(32 * largest, kLargestTables) + 1;
  return std::clamp<uint64_t>(kBudget / each, 1, jobs);
}

}  // namespace cubinet
