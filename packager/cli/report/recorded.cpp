#include "cli/report/recorded.hpp"

#include <cmath>

#include "common/archive/contents.hpp"
#include "record/jit.hpp"
#include "record/wording.hpp"

namespace cubinet {
namespace {

using Json = nlohmann::ordered_json;

struct Total {
  size_t entries = 0;
  uint64_t size = 0;
  double packed = 0;
};

// Each block's stored bytes, divided among the files in it in proportion to their sizes.
class Shares {
 public:
  explicit Shares(const Archive& archive) : archive_(archive) {
    for (const CacheEntry* entry : archive.cache_entries()) {
      for_each_stretch(*entry, [&](const Blob& blob) { claimed_[blob.block] += blob.size; });
    }
  }

  double of(const CacheEntry& entry) const {
    double packed = 0;
    for_each_stretch(entry, [&](const Blob& blob) {
      packed += blob.size / std::max(claimed_.at(blob.block), 1.0) *
                archive_.block(blob.block).stored_size;
    });
    return packed;
  }

 private:
  template <typename Visit>
  void for_each_stretch(const CacheEntry& entry, const Visit& visit) const {
    for (const RecordedFile& file : entry.files) {
      for (const uint32_t blob : file.blobs) visit(archive_.blob(blob));
    }
  }

  const Archive& archive_;
  std::map<uint32_t, double> claimed_;
};

}  // namespace

Json summarise_parts(const Archive& archive) {
  const Shares shares(archive);
  std::vector<std::map<std::pair<std::string, std::string>, Total>> totals(archive.parts().size());
  for (const CacheEntry* entry : archive.cache_entries()) {
    Total& total = totals[entry->part][{entry->kind, entry->kernel}];
    ++total.entries;
    total.size += size_of(archive, *entry);
    total.packed += shares.of(*entry);
  }
  Json parts = Json::array();
  for (size_t i = 0; i < totals.size(); ++i) {
    const Part& part = archive.parts()[i];
    Json versions = Json::object();
    for (const Requirement& each : part.requirements) versions[each.name] = each.version;
    Json kernels = Json::array();
    Total all;
    for (const auto& [name, total] : totals[i]) {
      kernels.push_back({{"kind", name.first},
                         {"kernel", name.second},
                         {"entries", total.entries},
                         {"size", total.size},
                         {"packed", std::llround(total.packed)}});
      all = {all.entries + total.entries, all.size + total.size, all.packed + total.packed};
    }
    parts.push_back({{"jit", label_of(part)},
                     {"variable", part.variable},
                     {"gpu", gpu_of(part)},
                     {"requires", std::move(versions)},
                     {"made_with", requirements_text(part)},
                     {"entries", all.entries},
                     {"size", all.size},
                     {"packed", std::llround(all.packed)},
                     {"kernels", std::move(kernels)}});
  }
  return parts;
}

}  // namespace cubinet
