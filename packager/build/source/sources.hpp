#pragma once

#include <map>
#include <string>
#include <vector>

#include "build/manifest/manifest.hpp"
#include "build/source/snapshot.hpp"
#include "select/lock.hpp"

namespace cubinet {

// The files of one manifest entry. The compiler sees them through links with fixed names, so that
// no user's path reaches nvcc's shell, a cache key or an artifact.
//
// Constructing one follows every #include or import, ignoring #if, and computes the fingerprint.
// That needs no compiler, so a host program can embed its lock without building a kernel.
class Sources {
 public:
  struct Link {
    std::string name;  // "cubinet_s" for the source's folder, then "cubinet_i0", ...
    fs::path written;  // as the manifest has it
    fs::path folder;   // absolute
    bool external;     // its headers count as the toolkit's do: in the cache's keys, not the lock
    bool searched = false;  // whether it is an include folder
  };

  Sources(const Manifest& manifest, const KernelSpec& kernel, Snapshot& snapshot);

  // The source's folder, then the include folders, then the external ones, then the folders of
  // the `pre_include` files.
  const std::vector<Link>& links() const { return links_; }
  // The name by which the compiler finds the source.
  const std::string& source() const { return source_; }
  // What to #include before it, with the quotes or angle brackets.
  const std::vector<std::string>& pre_includes() const { return pre_includes_; }
  // Where a name that the compiler used really is.
  fs::path resolve(std::string_view name) const;
  // The link that such a name goes through, or null.
  const Link* link_of(std::string_view name) const;

  // The canonical paths of the source and all it could include from the manifest's folders.
  const std::map<fs::path, Digest>& closure() const { return closure_; }
  const Digest& fingerprint() const { return fingerprint_; }

 private:
  void follow_includes(const Manifest& manifest, const KernelSpec& kernel, Snapshot& snapshot,
                       Hasher& fingerprint);
  void follow_imports(const Manifest& manifest, const KernelSpec& kernel, Snapshot& snapshot,
                      Hasher& fingerprint);

  std::vector<Link> links_;
  std::string source_;
  std::vector<std::string> pre_includes_;
  std::map<fs::path, Digest> closure_;
  Digest fingerprint_{};
};

// One for each of the manifest's kernels.
std::vector<Sources> scan_sources(const Manifest& manifest, Snapshot& snapshot);

Lock make_lock(const Manifest& manifest, const std::vector<Sources>& sources);

}  // namespace cubinet
