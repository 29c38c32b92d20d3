#pragma once

#include <map>
#include <string>
#include <vector>

#include "build/manifest/matrix.hpp"
#include "build/manifest/spelling.hpp"
#include "common/system/files.hpp"

namespace cubinet {

// What the manifest's top level and a kernel may both set. A kernel's holds both, merged.
struct Settings {
  std::vector<fs::path> include_dirs;
  std::vector<fs::path> external_include_dirs;  // outside the lock; they need not exist
  std::vector<fs::path> pre_include;
  std::map<std::string, std::string> defines;
  std::vector<std::string> flags;  // shell-safe, one argument each
  bool forbid_spills = false;
  bool operator==(const Settings&) const = default;
};

// What the command line adds, as if it ended the lists at the manifest's top.
struct Additions {
  std::vector<std::string> include_dirs;  // relative to the working folder
  std::vector<std::string> external_include_dirs;
  std::vector<std::string> defines;  // NAME or NAME=VALUE
};

enum class CompilerKind : uint8_t { nvcc, triton };

// One element of `kernels`. Paths are as the manifest has them.
struct KernelSpec {
  std::string name;
  std::string implementation;
  std::string module;
  CompilerKind compiler = CompilerKind::nvcc;
  fs::path source;
  std::string entry;
  std::map<std::string, std::string> constants;
  std::map<std::string, std::string> signature;  // this and the next are Triton's
  std::map<std::string, std::string> options;
  std::vector<fs::path> depends;
  Settings settings;
  TargetRule targets;
  VersionRule cuda;
  std::vector<Params> variants;
  std::vector<Params> excluded;  // the patterns that no usage record may add a variant for

  std::string label() const { return Variant{name, implementation, {}}.label(); }
};

// A manifest file, parsed and checked: the name of a kernel set, its targets, and an entry for each
// kernel with its matrix already expanded into variants. It says what to build, and has read no
// source. The rest of a build points into `kernels`, so it does not change once a Project has it.
// docs/reference/manifest.md describes the file.
struct Manifest {
  fs::path path;    // as it was given
  fs::path folder;  // absolute
  std::string name;
  std::string version;
  std::vector<Target> targets;
  std::vector<KernelSpec> kernels;

  // The entries of this one's module, in the manifest's order; or itself alone.
  std::vector<const KernelSpec*> module_of(const KernelSpec& kernel) const;
};

// Throws with every mistake in the file.
Manifest load_manifest(const fs::path& path, const Additions& additions = {});

}  // namespace cubinet
