#pragma once

#include "cache/compile_cache.hpp"
#include "pipeline/work.hpp"

namespace cubinet {

struct ProjectOptions {
  std::string manifest;
  std::string cache_dir;
  WorkOptions work;
  ToolchainOptions toolchain;
};

// A manifest with its sources, toolchain and cache: what `build`, `plan` and `dump` start from.
struct Project {
  explicit Project(const ProjectOptions& given)
      : options(given),
        manifest(load_manifest(given.manifest)),
        sources(scan_sources(manifest, snapshot)),
        toolchain(given.toolchain),
        units(expand_work(manifest, sources, given.work, toolchain.version())),
        store(cache_folder(given.cache_dir)),
        cache(store, toolchain, snapshot) {}

  const ProjectOptions options;
  Snapshot snapshot;
  const Manifest manifest;
  const std::vector<Sources> sources;
  const Toolchain toolchain;
  const std::vector<Unit> units;
  const Store store;
  CompileCache cache;
};

}  // namespace cubinet
