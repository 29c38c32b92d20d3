// All that the pipeline knows of a compiler. Each folder beside this file implements it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "build/compilers/options.hpp"
#include "build/compilers/recipe.hpp"
#include "common/cache/store.hpp"

namespace cubinet {

// Thread-safe. Where a source is at fault, its functions throw CompileFailure.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // ---- Identify ----

  virtual std::string name() const = 0;  // "CUDA 13.0.88"
  // What an entry's `cuda` is compared with; 0 if it has no such version.
  virtual uint32_t cuda_version() const { return 0; }
  // The command-line options that choose it again.
  virtual std::vector<std::string> arguments() const = 0;

  // ---- List inputs ----

  // Throws if the entry cannot be built with this profile.
  virtual Recipe recipe(const KernelSpec& kernel, const Sources& sources, const Target& target,
                        bool debug) const = 0;
  // Whether variants with different defines can be in one batch.
  virtual bool batches_across_defines() const = 0;

  // A recipe together with the content of all that it reads.
  struct Inputs {
    virtual ~Inputs() = default;
    virtual std::vector<std::string> files() const = 0;
    Digest key{};     // with an instance, it determines the artifact
    Digest output{};  // of what the compiler makes of the files
    // Stands for `key` in results that came through --launcher. Its storage could have supplied
    // any bytes, so those serve only builds with that launcher.
    std::optional<Digest> launched_key;
  };
  using SharedInputs = std::shared_ptr<const Inputs>;
  virtual SharedInputs inputs(const Recipe& recipe) = 0;
  // The same, or null where that would throw or where nothing can be cached under them.
  virtual SharedInputs known_inputs(const Recipe& recipe) = 0;
  // Each part of the key by a name that a person knows, so that two builds can be compared.
  virtual std::map<std::string, std::string> describe_key(
      const Recipe& recipe, const std::vector<std::string>& files) = 0;
  virtual fs::path path_of(const Recipe& recipe, const std::string& file) const = 0;

  // ---- Compile ----

  // Throws if the tools cannot work with these recipes at all.
  virtual void probe(const std::vector<const Recipe*>& /*recipes*/, unsigned /*jobs*/) const {}
  // `balanced` is the size that would keep every job busy.
  virtual size_t batch_size(const Recipe& /*recipe*/, const Instance& /*first*/,
                            size_t balanced) const {
    return balanced;
  }
  virtual std::string command_text(const Recipe& recipe) const = 0;  // for -v

  // Finishes one variant, and adds warnings to `log`. It gives nothing if the rest of the batch
  // may have changed the variant's code, which must then be compiled alone.
  using Finish = std::function<std::optional<Artifact>(std::string& log)>;
  struct Started {
    std::string log;
    std::vector<Finish> variants;
    bool cacheable = true;  // not if the compile read something that the key does not cover
  };
  // Does the work that a batch shares. `peak_memory` is set even if it throws.
  virtual Started start(const Recipe& recipe, const SharedInputs& inputs,
                        std::span<const Instance> instances, uint64_t& peak_memory) = 0;

  // ---- Describe ----

  enum class View : uint8_t { source, ptx, sass };
  // Hands over one variant's text and a file name for it. Returns remarks for stderr. The text is
  // handed over even if a later step then fails.
  using Emit = std::function<void(std::string_view file, const std::string& text)>;
  virtual std::string show(const Recipe& recipe, const Instance& instance, View view,
                           const Emit& emit) = 0;
};

// What a compiler may use of the build that it serves.
struct CompilerContext {
  const ToolchainOptions& options;
  const Store& store;
  Snapshot& snapshot;
  fs::path manifest_folder;
  std::vector<fs::path> outputs;  // the paths that the build writes
};

// Each throws, naming the fix, if its tools are missing or do not run.
std::unique_ptr<Compiler> make_nvcc(const CompilerContext& context);
std::unique_ptr<Compiler> make_triton(const CompilerContext& context);

}  // namespace cubinet
