// `cubinet lock`: writes a manifest's lock, with no compiler.
#include "build/source/external.hpp"
#include "cli/packing.hpp"
#include "cli/project_options.hpp"
#include "cli/verbs.hpp"

namespace cubinet {
namespace {

struct LockOptions {
  ManifestOptions manifest;
  std::string output;
  std::vector<std::string> trust;
  bool cover_external = false;
  bool force = false;

  void declare(OptionList& list) {
    manifest.declare(list);
    list.add("-o,--output", output, "The lock to write").required();
    add_trust(list, trust, "Have the lock accept");
    list.add("--cover-external", cover_external,
             "Have it cover the headers in external_include_dirs too");
    add_force(list, force);
  }
};

int write_lock(const LockOptions& options) {
  const Manifest manifest = load_manifest(options.manifest.path, options.manifest.additions);
  Snapshot snapshot;
  const std::vector<Sources> sources = scan_sources(manifest, snapshot);
  std::vector<fs::path> inputs = inputs_of(manifest, sources);
  inputs.insert(inputs.end(), options.trust.begin(), options.trust.end());
  const Output file = Outputs(inputs, options.force).claim(options.output, kLockOutput);
  Lock lock = make_lock(manifest, sources);
  lock.trusted = keys_for_lock(options.trust, options.output);
  for (size_t i = 0; options.cover_external && i < sources.size(); ++i) {
    const KernelSpec& kernel = manifest.kernels[i];
    lock.items.at({kernel.name, kernel.implementation}).external =
        external_digest(kernel, sources[i], snapshot);
  }
  file.write(lock.text());
  return 0;
}

}  // namespace

Verb lock_verb() {
  return make_verb("lock", "Write a manifest's lock; needs no compiler", write_lock);
}

}  // namespace cubinet
