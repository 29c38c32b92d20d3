#include "common/archive/merge.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "common/archive/recording.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

void expect_whole_builds(const std::vector<std::shared_ptr<const Archive>>& inputs) {
  struct Build {
    uint32_t count = 0;
    std::map<uint32_t, std::string> shards;
  };
  std::map<Digest, Build> builds;
  std::shared_ptr<const Archive> first;
  for (const auto& archive : inputs) {
    const std::string& path = archive->label();
    // No lock names a recording, so recordings of any name may be joined.
    if (!archive->parts().empty() && archive->entries().empty()) continue;
    if (!first) first = archive;
    const SetInfo& set = archive->set();
    if (set.name != first->set().name || set.version != first->set().version) {
      stop(
          "{} holds '{}' version '{}', and {} holds '{}' version '{}'. Merge parts of one release.",
          first->label(), first->set().name, first->set().version, path, set.name, set.version);
    }
    if (const auto& shard = archive->shard()) {
      builds[shard->build].count = shard->count;
      builds[shard->build].shards[shard->index] = path;
    }
  }
  for (const auto& [digest, build] : builds) {
    constexpr size_t kShown = 20;
    std::vector<std::string> missing;
    for (uint64_t index = 1; index <= build.count && missing.size() < kShown; ++index) {
      if (!build.shards.contains(index))
        missing.push_back(fmt::format("{}/{}", index, build.count));
    }
    if (missing.empty()) continue;
    stop("the build that made {} is missing shard {}. {}", build.shards.begin()->second,
         fmt::join(missing, ", "),
         builds.size() == 1 ? "Give all of its shards."
                            : "The other shards given come from another build: make all from the "
                              "same sources, options and toolkit.");
  }
}

uint64_t unpacked_size(const Archive& archive) {
  uint64_t size = 0;
  for (uint32_t blob = 0; blob < archive.blob_count(); ++blob) size += archive.blob(blob).size;
  return size;
}

class Merger {
 public:
  void add(const std::shared_ptr<const Archive>& archive, ByteProgress& progress) {
    const std::string& path = archive->label();
    Contents part = read_contents(archive, {}, &progress);
    if (merged.entries.empty()) {
      const bool both_recordings = !merged.parts.empty() && part.entries.empty();
      merged.name = both_recordings && merged.name != part.name ? "" : part.name;
      merged.version = both_recordings && merged.version != part.version ? "" : part.version;
    }
    const uint32_t first_module = merged.modules.size();
    if (const size_t dropped = recordings_.add(part, first_module)) {
      dropped_ += dropped;
      losers_.push_back(path);
    }
    for (Module& module : part.modules) {
      if (!module.path.empty() && !agrees(files_, module.path, module.digest, path)) {
        stop("{} and {} have different files at {}. Import them from one folder.",
             files_[module.path].archive, path, module.path);
      }
      merged.modules.push_back(std::move(module));
    }
    for (Entry& entry : part.entries) {
      const Variant kernel{entry.variant.kernel, entry.variant.implementation, {}};
      if (!agrees(sources_, kernel.key(), entry.fingerprint, path)) {
        stop(
            "{} and {} have {} from different sources, so no lock could accept both. Build them "
            "from one checkout.",
            sources_[kernel.key()].archive, path, kernel.label());
      }
      const uint32_t module = first_module + std::exchange(entry.blob, 0);
      const std::string key = entry.target + '\0' + entry.variant.key();
      const Module& code = merged.modules[module];
      if (!agrees(artifacts_, key,
                  Hasher().add(encode(entry)).add(code.digest).add(code.path).finish(), path)) {
        stop(
            "{} and {} have conflicting artifacts for {} {}. Build each target with one toolkit "
            "and profile, or filter one out.",
            artifacts_[key].archive, path, entry.variant.label(), entry.target);
      }
      entry.blob = module;
      merged.entries.push_back(std::move(entry));
    }
  }

  void warn_of_dropped_entries() const {
    if (losers_.empty()) return;
    warn(fmt::format(
        "{} of {} {} left out, since an earlier recording has other content under the same key",
        counted(dropped_, "entry", "entries"),
        losers_.size() <= 3 ? fmt::format("{}", fmt::join(losers_, ", "))
                            : counted(losers_.size(), "recording"),
        dropped_ == 1 ? "is" : "are"));
  }

  Contents merged;

 private:
  struct Seen {
    Digest digest{};
    std::string_view archive;
  };
  using Record = std::map<std::string, Seen>;

  static bool agrees(Record& record, const std::string& key, const Digest& digest,
                     std::string_view archive) {
    return record.try_emplace(key, Seen{digest, archive}).first->second.digest == digest;
  }

  RecordingJoiner recordings_{merged};
  size_t dropped_ = 0;
  std::vector<std::string> losers_;
  Record files_;
  Record sources_;
  Record artifacts_;
};

}  // namespace

Contents merge_archives(const std::vector<std::shared_ptr<const Archive>>& inputs) {
  expect_whole_builds(inputs);
  uint64_t total = 0;
  for (const auto& archive : inputs) {
    total += naming(archive->label(), [&] { return unpacked_size(*archive); });
  }
  ByteProgress progress("reading", total);
  Merger merger;
  for (const auto& archive : inputs) merger.add(archive, progress);
  merger.warn_of_dropped_entries();
  return std::move(merger.merged);
}

}  // namespace cubinet
