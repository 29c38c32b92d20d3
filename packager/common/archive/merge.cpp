#include "common/archive/merge.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

void expect_whole_builds(const std::vector<std::string>& paths) {
  struct Build {
    uint32_t count = 0;
    std::map<uint32_t, std::string> shards;
  };
  std::map<Digest, Build> builds;
  std::shared_ptr<const Archive> first;
  for (const std::string& path : paths) {
    const auto archive = open_archive(path);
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

uint64_t unpacked_size(const std::string& path) {
  const Archive archive(Storage::file(path));
  uint64_t size = 0;
  for (uint32_t blob = 0; blob < archive.blob_count(); ++blob) size += archive.blob(blob).size;
  return size;
}

// Two parts are one if they have the same requirements, and no compiler gave them two answers.
bool absorb(Part& into, const Part& part) {
  if (into.jit != part.jit || into.variable != part.variable ||
      into.requirements != part.requirements)
    return false;
  std::vector<Answer> answers = into.answers;
  for (const Answer& answer : part.answers) {
    if (std::ranges::count(answers, answer) > 0) continue;
    const auto is_asked = [&](const Answer& each) {
      return each.program == answer.program && each.argument == answer.argument;
    };
    if (std::ranges::any_of(into.answers, is_asked)) return false;
    answers.push_back(answer);
  }
  into.answers = std::move(answers);
  return true;
}

Digest content_digest(const CacheEntry& entry, const Contents& contents) {
  Hasher hasher;
  for (const RecordedFile& file : entry.files) {
    for (const uint32_t blob : file.blobs) hasher.add(contents.modules[blob].digest);
  }
  return hasher.finish();
}

class Merger {
 public:
  void add(const std::string& path, ByteProgress& progress) {
    Contents part = read_contents(open_archive(path, Trust::of_environment()), {}, &progress);
    if (merged.entries.empty()) {
      const bool both_recordings = !merged.parts.empty() && part.entries.empty();
      merged.name = both_recordings && merged.name != part.name ? "" : part.name;
      merged.version = both_recordings && merged.version != part.version ? "" : part.version;
    }
    const uint32_t first_module = merged.modules.size();
    if (const size_t dropped = join_recorded(part, first_module, merged)) {
      warn(fmt::format(
          "{} of {} left out, since an earlier recording has other content under the same key",
          counted(dropped, "entry", "entries"), path + (dropped == 1 ? " is" : " are")));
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

  Record files_;
  Record sources_;
  Record artifacts_;
};

}  // namespace

size_t join_recorded(const Contents& from, uint32_t first_module, Contents& into) {
  std::vector<uint32_t> places;
  for (const Part& part : from.parts) {
    const auto same =
        std::ranges::find_if(into.parts, [&](Part& each) { return absorb(each, part); });
    places.push_back(same - into.parts.begin());
    if (places.back() == into.parts.size()) into.parts.push_back(part);
  }
  std::map<std::pair<uint32_t, std::string_view>, const CacheEntry*> held;
  for (const CacheEntry& entry : into.cache_entries) held[{entry.part, entry.identity()}] = &entry;
  std::vector<CacheEntry> added;
  size_t dropped = 0;
  for (const CacheEntry& entry : from.cache_entries) {
    const auto rival = held.find({places[entry.part], entry.identity()});
    if (rival == held.end()) {
      added.emplace_back(entry).part = places[entry.part];
    } else if (content_digest(*rival->second, into) != content_digest(entry, from)) {
      ++dropped;
    }
  }
  for_each_blob(added, [&](uint32_t& blob) { blob += first_module; });
  std::ranges::move(added, std::back_inserter(into.cache_entries));
  return dropped;
}

Contents merge_archives(const std::vector<std::string>& paths) {
  expect_whole_builds(paths);
  uint64_t total = 0;
  for (const std::string& path : paths) total += naming(path, [&] { return unpacked_size(path); });
  ByteProgress progress("reading", total);
  Merger merger;
  for (const std::string& path : paths) merger.add(path, progress);
  return std::move(merger.merged);
}

}  // namespace cubinet
