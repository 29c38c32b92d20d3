#pragma once

#include <map>
#include <string>
#include <vector>

#include "manifest/matrix.hpp"
#include "manifest/spelling.hpp"
#include "system/files.hpp"

namespace cubinet {

// What the manifest's top level and a kernel may both set. A kernel's holds both, merged.
struct Settings {
  std::vector<fs::path> include_dirs;
  std::vector<fs::path> external_include_dirs;  // outside the lock; they need not exist
  std::map<std::string, std::string> defines;
  std::vector<std::string> flags;  // shell-safe, one argument each
  bool forbid_spills = false;
};

// One element of `kernels`. Paths are as the manifest has them.
struct KernelSpec {
  std::string name;
  std::string implementation;
  fs::path source;
  std::string entry;
  std::map<std::string, std::string> constants;
  std::vector<fs::path> depends;
  Settings settings;
  TargetRule targets;
  VersionRule cuda;
  std::vector<Params> variants;

  std::string label() const { return Variant{name, implementation, {}}.label(); }
};

struct Manifest {
  fs::path path;    // as it was given
  fs::path folder;  // absolute
  std::string name;
  std::string version;
  std::vector<Target> targets;
  std::vector<KernelSpec> kernels;
};

// Throws with every mistake in the file.
Manifest load_manifest(const fs::path& path);

}  // namespace cubinet
