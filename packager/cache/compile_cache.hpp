// The keys of compiled artifacts. Which files a compile reads is known only afterwards, so a lookup
// has two steps:
//
//   recipe key                               -> the lists of files that such compiles have read
//   recipe key + those files' content + entry -> the artifact
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "cache/store.hpp"
#include "toolchain/compiler.hpp"

namespace cubinet {

class CompileCache {
 public:
  // A recipe together with the files that it reads.
  struct Inputs {
    std::vector<std::string> names;
    Digest key{};
  };

  CompileCache(const Store& store, const Toolchain& toolchain, Snapshot& snapshot);

  // The inputs under which this recipe's artifacts may be cached, given today's files.
  std::vector<Inputs> known_inputs(const Recipe& recipe);
  std::optional<Artifact> find(const Inputs& inputs, const Instance& instance) const;

  // The inputs of a compile that began at `started`. Throws if it read a file that the fingerprint
  // does not cover, or one that has changed since the build first saw it.
  Inputs record(const Recipe& recipe, const std::vector<std::string>& reads,
                std::chrono::system_clock::time_point started);
  void add(const Inputs& inputs, const Instance& instance, const Artifact& artifact) const;

  // Each part of the key by a name that a person knows, so that two builds can be compared.
  std::map<std::string, std::string> facts(const Recipe& recipe,
                                           const std::vector<std::string>& names);

 private:
  Digest recipe_key(const Recipe& recipe) const;
  Digest shape_of(const Recipe& recipe) const;
  // Where a header of the toolkit, the host compiler or an external folder is.
  std::optional<fs::path> system_path(const Recipe& recipe, const std::string& name) const;
  std::string state_of(const Recipe& recipe, const std::string& name);
  Inputs inputs_of(const Recipe& recipe, std::vector<std::string> names);
  std::vector<std::vector<std::string>> read_lists(const Recipe& recipe) const;
  std::string portable_name(const std::string& read);

  const Store& store_;
  const Toolchain& toolchain_;
  Snapshot& snapshot_;
  Digest toolkit_{};
  Digest host_compiler_{};
  std::mutex mutex_;
  std::map<std::string, std::string> portable_names_;
  // By the manifest's folders, then by file: most recipes read the same few hundred headers.
  std::mutex states_mutex_;
  std::map<std::string, std::unordered_map<std::string, Digest>> states_;
};

}  // namespace cubinet
