#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "build/compilers/compiler.hpp"
#include "build/compilers/nvcc/input_cache.hpp"
#include "build/compilers/nvcc/scrub.hpp"
#include "build/compilers/nvcc/withheld.hpp"
#include "build/compilers/tools.hpp"
#include "build/manifest/flags.hpp"
#include "common/system/jobs.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

// A launcher's cache hits only if batches are the same on every machine.
constexpr size_t kSharedBatch = 16;

struct NvccInputs : Compiler::Inputs {
  NvccInputs(InputCache::Inputs given, const std::string& launcher) : whole(std::move(given)) {
    key = whole.key;
    output = whole.output;
    if (!launcher.empty()) launched_key = Hasher().add(key).add(launcher).finish();
  }
  std::vector<std::string> files() const override {
    std::vector<std::string> names;
    for (const Read& read : whole.watch->reads) names.push_back(read.name);
    return names;
  }
  InputCache::Inputs whole;
};

// The second try does not go through the launcher.
template <typename Step>
auto with_or_without_launcher(const Step& step) {
  try {
    return step();
  } catch (const LauncherDropped&) {
    return step();
  }
}

class Nvcc : public Compiler {
 public:
  explicit Nvcc(const CompilerContext& context)
      : options_(context.options),
        manifest_folder_(context.manifest_folder),
        launcher_(options_.launcher.empty() ? "" : find_program(options_.launcher).value_or("")),
        snapshot_(context.snapshot),
        toolchain_(context.options),
        withheld_(options_, toolchain_),
        cache_(context.store, toolchain_, context.snapshot, context.outputs) {}

  std::string name() const override { return "CUDA " + toolchain_.release(); }
  uint32_t cuda_version() const override { return toolchain_.version(); }

  std::vector<std::string> arguments() const override {
    std::vector<std::string> words{"--nvcc", toolchain_.nvcc()};
    if (!options_.host_compiler.empty())
      words.insert(words.end(), {"--host-compiler", toolchain_.host_compiler()});
    for (const std::string& folder : options_.cuda_include_dirs)
      words.push_back("--cuda-include-dir=" + folder);
    return words;
  }

  Recipe recipe(const KernelSpec& kernel, const Sources& sources, const Target& target,
                bool debug) const override {
    withheld_.check_includes(sources, snapshot_);
    const std::vector<std::string>& flags = kernel.settings.flags;
    const bool device_debug = asks_for_device_debug(flags);
    if (device_debug && !debug) {
      stop(
          "kernel '{}' has the flag -G or its like, which would put debug code in a release "
          "archive. "
          "Remove it, "
          "or build with --profile debug.",
          kernel.label());
    }
    Recipe recipe{&sources, target, {}, {}, debug, debug || asks_for_line_info(flags)};
    if (!debug) {
      recipe.flags = {"-DNDEBUG"};
    } else if (!device_debug) {
      recipe.flags = {"-lineinfo", "-Xptxas=-O0"};
    }
    recipe.flags.insert(recipe.flags.end(), flags.begin(), flags.end());
    return recipe;
  }

  bool batches_across_defines() const override { return false; }

  SharedInputs inputs(const Recipe& recipe) override { return checked(cache_.inputs(recipe)); }

  SharedInputs known_inputs(const Recipe& recipe) override {
    auto known = cache_.known_inputs(recipe);
    return known ? checked(std::move(*known)) : nullptr;
  }

  std::map<std::string, std::string> describe_key(const Recipe& recipe,
                                                  const std::vector<std::string>& files) override {
    return cache_.describe_key(recipe, files);
  }

  fs::path path_of(const Recipe& recipe, const std::string& file) const override {
    return cache_.path_of(recipe, file);
  }

  void probe(const std::vector<const Recipe*>& recipes, unsigned jobs) const override {
    std::set<std::pair<Target, std::vector<std::string>>> distinct;
    for (const Recipe* recipe : recipes) distinct.emplace(recipe->target, recipe->flags);
    const std::vector probes(distinct.begin(), distinct.end());
    // A compile takes longer than the rest, and one is enough to show that the tools work together.
    parallel_for(probes.size(), jobs, [&](size_t i) {
      toolchain_.probe(probes[i].first, probes[i].second,
                       i == 0 ? Toolchain::Depth::compile : Toolchain::Depth::options);
    });
  }

  // Line information numbers files by use, and the kernels of a module never stand alone.
  size_t batch_size(const Recipe& recipe, const Instance& first, size_t balanced) const override {
    if (recipe.line_info || first.size() > 1) return 1;
    return toolchain_.has_launcher() ? kSharedBatch : balanced;
  }

  std::string command_text(const Recipe& recipe) const override {
    return fmt::format("nvcc -ptx -arch={} {}", recipe.target.name(), fmt::join(recipe.flags, " "));
  }

  Started start(const Recipe& recipe, const SharedInputs& inputs,
                std::span<const Instance> instances, uint64_t& peak_memory) override {
    const auto own = std::static_pointer_cast<const NvccInputs>(inputs);
    Translation translation = with_or_without_launcher(
        [&] { return translate(toolchain_, recipe, instances, peak_memory); });
    cache_.expect_unchanged(recipe, own->whole, translation.reads);
    Started started{translation.log, {}};
    for (std::vector<Compiled>& each : translation.kernels) {
      started.variants.emplace_back(
          [this, &recipe, own, module = translation.module, kernels = std::move(each),
           alone = instances.size() == 1](std::string& log) -> std::optional<Artifact> {
            if (!alone && !stands_alone(*module, kernels, own->whole.realigned))
              return std::nullopt;
            return with_or_without_launcher(
                [&] { return assemble(toolchain_, recipe, *module, kernels, log); });
          });
    }
    return started;
  }

  std::string show(const Recipe& recipe, const Instance& instance, View view,
                   const Emit& emit) override {
    if (view == View::source) {
      std::string source = generated_defines(recipe) + generated_source(recipe, {&instance, 1});
      for (const Sources::Link& link : recipe.sources->links())
        replace_all(source, '"' + link.name + '/', '"' + (link.folder / "").native());
      emit("variant.cu", source);
      return "";
    }
    if (view == View::sass) {
      emit("variant.sass", sass_of(recipe, instance));
      return "";
    }
    const Translation translation = translate_alone(recipe, instance);
    emit("variant.ptx", ptx_of(recipe, *translation.module, translation.kernels[0]));
    std::string remarks = translation.log;
    for (const Compiled& kernel : assemble_alone(recipe, translation).kernels)
      remarks +=
          fmt::format("{} registers, {} bytes spilled\n", kernel.registers, kernel.spill_bytes);
    return remarks;
  }

 private:
  SharedInputs checked(InputCache::Inputs found) const {
    auto inputs = std::make_shared<NvccInputs>(std::move(found), launcher_);
    withheld_.check_reads(inputs->files());
    return inputs;
  }

  Translation translate_alone(const Recipe& recipe, const Instance& instance) const {
    uint64_t peak_memory = 0;
    return translate(toolchain_, recipe, {&instance, 1}, peak_memory);
  }

  Artifact assemble_alone(const Recipe& recipe, const Translation& translation) const {
    std::string log;
    return assemble(toolchain_, recipe, *translation.module, translation.kernels[0], log);
  }

  std::string sass_of(Recipe recipe, const Instance& instance) const {
    const fs::path nvdisasm = toolchain_.tool("nvdisasm");
    if (!recipe.line_info) recipe.flags.emplace_back("-lineinfo");
    recipe.line_info = true;
    recipe.target.ptx = false;
    return annotated_sass(nvdisasm, assemble_alone(recipe, translate_alone(recipe, instance)).code,
                          options_.timeout_seconds, [&](const std::string& file) {
                            return file_named(file, *recipe.sources);
                          });
  }

  // The file that debug information means by this name.
  fs::path file_named(const std::string& file, const Sources& sources) const {
    if (const auto system = toolchain_.system_path(file)) return *system;
    const fs::path folder = fs::canonical(manifest_folder_);
    for (const auto& [path, digest] : sources.closure()) {
      if (ascii_name(path.lexically_relative(folder)) == file) return path;
    }
    return folder / sources.resolve(file);
  }

  const ToolchainOptions& options_;
  fs::path manifest_folder_;
  std::string launcher_;
  Snapshot& snapshot_;
  Toolchain toolchain_;
  WithheldVariables withheld_;
  InputCache cache_;
};

}  // namespace

std::unique_ptr<Compiler> make_nvcc(const CompilerContext& context) {
  return std::make_unique<Nvcc>(context);
}

}  // namespace cubinet
