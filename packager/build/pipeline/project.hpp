#pragma once

#include "build/pipeline/shard.hpp"
#include "build/usage/tailor.hpp"

namespace cubinet {

struct ProjectOptions {
  std::string manifest;
  std::string cache_dir;
  WorkOptions work;
  ToolchainOptions toolchain;
  Additions additions;
  std::vector<std::string> usage;
  std::optional<Shard> shard;
  std::vector<fs::path> outputs;  // what the command writes, besides the cache

  std::vector<fs::path> written() const {
    std::vector<fs::path> paths = outputs;
    paths.push_back(cache_folder(cache_dir));
    return paths;
  }
};

// A manifest with its sources, compilers and cache: what `build`, `plan` and `dump` start from.
// Constructing one scans the sources and finds the compilers, but compiles nothing. Its members
// refer to each other, so each is declared after those that it needs.
struct Project {
  explicit Project(const ProjectOptions& given)
      : options(given),
        manifest(tailored(load_manifest(given.manifest, given.additions), given.usage)),
        sources(scan_sources(manifest, snapshot)),
        store(cache_folder(given.cache_dir)),
        compilers(find_compilers(
            manifest, {options.toolchain, store, snapshot, manifest.folder, given.written()})),
        units(expand_work(manifest, sources, given.work, compilers)),
        shard(given.shard) {
    if (shard) take_shard(units, *shard, manifest);
  }

  size_t artifact_count() const {
    size_t count = 0;
    for (const Unit& unit : units) {
      for (const Item& item : unit.items) count += item.variants.size() * unit.members.size();
    }
    return count;
  }

  const ProjectOptions options;
  Snapshot snapshot;
  const Manifest manifest;
  const std::vector<Sources> sources;
  const Store store;
  const Compilers compilers;
  std::vector<Unit> units;
  std::optional<Shard> shard;
};

}  // namespace cubinet
