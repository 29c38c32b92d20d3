// The keys of compiled artifacts. A key covers what the preprocessor writes, so that the compiler
// decides which headers count. Running it takes time, so a lookup has two steps:
//
//   recipe key                          -> earlier runs of the preprocessor, and what each watches
//   recipe key + a run's result + entry -> the artifact
//
// An earlier run stands in for a new one while nothing that it watches has changed.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "build/compilers/nvcc/lookups.hpp"
#include "common/cache/store.hpp"

namespace cubinet {

class InputCache {
 public:
  // A recipe together with what the preprocessor makes of it.
  struct Inputs {
    std::shared_ptr<const Watch> watch;
    bool watched = false;  // any change since the preprocessor ran would show in the watch
    std::vector<std::string> realigned;  // as in Preprocessed
    Digest output{};
    Digest key{};
  };

  // `outputs` are the paths that this build writes.
  InputCache(const Store& store, const Toolchain& toolchain, Snapshot& snapshot,
             const std::vector<fs::path>& outputs);

  // Throws CompileFailure if the source does not preprocess, or reads a file that the fingerprint
  // should cover and does not.
  Inputs inputs(const Recipe& recipe);
  // The same, or null where that would throw or where nothing can be cached under them.
  std::optional<Inputs> known_inputs(const Recipe& recipe);
  // Throws if a compile that read `reads`, and has ended, may not have seen these inputs.
  void expect_unchanged(const Recipe& recipe, const Inputs& inputs,
                        const std::vector<std::string>& reads);

  // Each part of the key by a name that a person knows, so that two builds can be compared.
  std::map<std::string, std::string> describe_key(const Recipe& recipe,
                                                  const std::vector<std::string>& names);
  fs::path path_of(const Recipe& recipe, const std::string& name) const {
    return lookups_.path_of(*recipe.sources, name);
  }

 private:
  // One run of the preprocessor.
  struct Run {
    std::string watch;  // encoded, since most recipes share one
    Digest contents{};
    Digest surroundings{};  // zero if they were not known
    Digest output{};
    std::vector<std::string> realigned;
    static void fields(auto& s, auto& io) {
      io(s.watch, s.contents, s.surroundings, s.output, s.realigned);
    }
  };
  // The present state of all that a watch covers. An earlier run is still valid if its two digests
  // equal these. It is worked out once for each watch, since most recipes share one.
  struct WatchState {
    std::shared_ptr<const Watch> watch;
    Digest contents{};
    std::optional<Digest> surroundings;
    std::vector<std::string> own_files;  // those that the fingerprint must cover
  };

  Digest recipe_key(const Recipe& recipe) const;
  std::vector<Run> runs_of(const Recipe& recipe) const;
  const WatchState& state_of(const Sources& sources, const std::string& watch);
  std::vector<std::string> own_files(const Sources& sources, const Watch& watch);
  std::optional<Inputs> resolve(const Recipe& recipe, bool even_if_new);
  Run run_preprocessor(const Recipe& recipe);
  Inputs inputs_of(const Recipe& recipe, const Run& run);
  void expect_unedited(const Sources& sources, const Watch& watch, int64_t time);

  const Store& store_;
  const Toolchain& toolchain_;
  Snapshot& snapshot_;
  Lookups lookups_;
  Digest toolkit_{};
  Digest host_compiler_{};
  std::mutex mutex_;
  std::map<std::string, std::map<std::string, WatchState>> states_;  // by folders, then by watch
};

}  // namespace cubinet
