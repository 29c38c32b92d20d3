#include "cli/recorded.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cli/report/recorded.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "record/jit.hpp"
#include "record/wording.hpp"

namespace cubinet {
namespace {

// Parts of two recordings are compared if they are for one JIT and GPU.
using PartName = std::pair<std::string, std::string>;
PartName name_of(const Part& part) { return {label_of(part), gpu_of(part)}; }

struct Side {
  const CacheEntry* entry = nullptr;
  uint64_t size = 0;
  Digest digest{};
};

Side side_of(const Contents& contents, const CacheEntry& entry) {
  Side side{&entry};
  Hasher hasher;
  for (const RecordedFile& file : entry.files) {
    for (const uint32_t blob : file.blobs) {
      hasher.add(contents.modules[blob].digest);
      side.size += contents.modules[blob].size;
    }
  }
  side.digest = hasher.finish();
  return side;
}

Json changed_requirements(const Contents& before, const Contents& after) {
  std::map<PartName, std::array<std::map<std::string, std::string>, 2>> parts;
  for (const int i : {0, 1}) {
    for (const Part& part : (i == 0 ? before : after).parts) {
      std::string builds;
      for (const Requirement& each : part.requirements) builds += each.version + each.build;
      parts[name_of(part)][i][builds] = requirements_text(part);
    }
  }
  Json changed = Json::array();
  for (const auto& [name, sides] : parts) {
    if (sides[0].empty() || sides[1].empty() || sides[0] == sides[1]) continue;
    Json& row = changed.emplace_back(Json{{"jit", name.first}, {"gpu", name.second}});
    for (const auto& [builds, text] : sides[0]) row["before"].push_back(text);
    for (const auto& [builds, text] : sides[1]) row["after"].push_back(text);
  }
  return changed;
}

}  // namespace

uint64_t print_parts(const Archive& archive) {
  uint64_t unpacked = 0;
  for (const Json& part : summarise_parts(archive)) {
    fmt::print("{}: {}\n", part["jit"].get<std::string>(), part["made_with"].get<std::string>());
    std::vector<std::vector<std::string>> rows{{"", "kind", "entries", "size", "name"}};
    for (const Json& row : part["kernels"]) {
      rows.push_back(
          {"", row["kind"], row["entries"].dump(), size_text(row["size"]), row["kernel"]});
    }
    print_table(rows);
    unpacked += part["size"].get<uint64_t>();
  }
  return unpacked;
}

std::vector<ExtractedFile> files_to_extract(const Archive& archive) {
  std::vector<std::string> folders;
  std::map<std::string, int> counts;
  for (const Part& part : archive.parts()) {
    // The name comes from the archive, so it must not be a path.
    const std::string name = is_identifier(label_of(part)) ? label_of(part) : "unknown";
    const int count = ++counts[name];
    folders.push_back(count == 1 ? name : fmt::format("{}-{}", name, count));
  }
  std::vector<ExtractedFile> files;
  for (const CacheEntry* entry : archive.cache_entries()) {
    for (const RecordedFile& file : entry->files) {
      files.push_back({fs::path(folders[entry->part]) / file.path, entry, &file});
    }
  }
  std::ranges::stable_sort(
      files, {}, [](const ExtractedFile& each) -> auto& { return each.file->blobs; });
  return files;
}

Json diff_recordings(const Contents& before, const Contents& after) {
  std::map<std::pair<PartName, std::string>, std::array<Side, 2>> pairs;
  for (const int i : {0, 1}) {
    const Contents& contents = i == 0 ? before : after;
    for (const CacheEntry& entry : contents.cache_entries) {
      const Part& part = contents.parts[entry.part];
      // The thousands of modules' bytecode count as one entry.
      Side& side = pairs[{name_of(part), part.jit == kBytecodeJit ? "" : entry.identity()}][i];
      const Side more = side_of(contents, entry);
      side = {&entry, side.size + more.size, Hasher().add(side.digest).add(more.digest).finish()};
    }
  }
  Json diff{{"added", Json::array()}, {"removed", Json::array()}, {"changed", Json::array()}};
  size_t unchanged = 0;
  for (const auto& [key, sides] : pairs) {
    const auto& [old, now] = sides;
    if (old.entry != nullptr && now.entry != nullptr && old.digest == now.digest) {
      ++unchanged;
      continue;
    }
    const Side& present = now.entry != nullptr ? now : old;
    diff[old.entry == nullptr   ? "added"
         : now.entry == nullptr ? "removed"
                                : "changed"]
        .push_back({{"jit", key.first.first},
                    {"gpu", key.first.second},
                    {"kind", present.entry->kind},
                    {"kernel", present.entry->kernel},
                    {"size", present.size}});
  }
  diff["unchanged"] = unchanged;
  diff["requirements"] = changed_requirements(before, after);
  return diff;
}

void print_recording_diff(const Json& diff) {
  for (const Json& part : diff["requirements"]) {
    const auto text = [&](const char* side) {
      return fmt::format("{}", fmt::join(part[side].get<std::vector<std::string>>(), "; "));
    };
    fmt::print("{}: {} -> {}\n", part["jit"].get<std::string>(), text("before"),
               text("before") == text("after") ? "another build" : text("after"));
  }
  std::vector<std::vector<std::string>> rows{{"", "JIT", "GPU", "kind", "bytes", "name"}};
  for (const char* change : {"added", "removed", "changed"}) {
    for (const Json& row : diff[change]) {
      const std::string gpu = row["gpu"];
      rows.push_back({change, row["jit"], gpu.empty() ? "any" : gpu, row["kind"],
                      row["size"].dump(), row["kernel"]});
    }
  }
  if (rows.size() > 1) print_table(rows);
}

}  // namespace cubinet
