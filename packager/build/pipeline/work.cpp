#include "build/pipeline/work.hpp"

#include <algorithm>
#include <set>

#include "build/manifest/limits.hpp"
#include "build/manifest/placeholders.hpp"

namespace cubinet {
namespace {

std::map<std::string, std::string> filled(std::map<std::string, std::string> texts,
                                          const Params& params) {
  for (auto& [name, text] : texts) text = fill_in(text, params);
  return texts;
}

// `common` has no items yet.
void add_units(std::vector<Unit>& units, const Unit& common) {
  using Defines = std::map<std::string, std::string>;
  std::map<Defines, size_t> by_defines;
  std::map<std::pair<size_t, Instance>, size_t> by_instance;
  for (const Params& params : common.kernel->variants) {
    Defines shared = filled(common.kernel->settings.defines, params);
    Defines own;
    if (common.compiler->batches_across_defines()) std::swap(shared, own);
    const auto [unit, new_unit] = by_defines.try_emplace(std::move(shared), units.size());
    if (new_unit) units.emplace_back(common).recipe.defines = unit->first;
    std::vector<Item>& items = units[unit->second].items;
    Instance instance;
    for (const KernelSpec* kernel : common.members) {
      instance.push_back({fill_in(kernel->entry, params), filled(kernel->constants, params), own,
                          filled(kernel->signature, params), filled(kernel->options, params)});
    }
    const auto [item, new_item] = by_instance.try_emplace({unit->second, instance}, items.size());
    if (new_item) items.push_back({std::move(instance), {}});
    items[item->second].variants.push_back(&params);
  }
}

// The first that the entry supports of: the manifest's own cubin targets for this GPU, which say
// whether the code needs the `a` form; the GPU's three forms, of which Triton prefers that one; and
// any other of the manifest's.
Target native_target(int capability, const Manifest& manifest, const KernelSpec& kernel) {
  std::vector<Target> choices;
  std::ranges::copy_if(manifest.targets, std::back_inserter(choices), [&](const Target& target) {
    return !target.ptx && target.capability == capability;
  });
  constexpr int kFirstWithExactForm = 90;
  if (kernel.compiler == CompilerKind::triton && capability >= kFirstWithExactForm)
    choices.push_back({false, capability, Target::Scope::exact});
  for (const auto scope : {Target::Scope::plain, Target::Scope::exact, Target::Scope::family})
    choices.push_back({false, capability, scope});
  for (const auto& others : {manifest.targets, kernel.targets.names})
    choices.insert(choices.end(), others.rbegin(), others.rend());
  const auto found = std::ranges::find_if(choices, [&](const Target& target) {
    return target.runs_on(capability) && kernel.targets.allows(target);
  });
  return found == choices.end() ? choices[0] : *found;
}

}  // namespace

Compilers find_compilers(const Manifest& manifest, const CompilerContext& context) {
  Compilers compilers;
  for (const KernelSpec& kernel : manifest.kernels) {
    if (kernel.variants.empty() || compilers.contains(kernel.compiler)) continue;
    compilers[kernel.compiler] =
        kernel.compiler == CompilerKind::triton ? make_triton(context) : make_nvcc(context);
  }
  return compilers;
}

std::vector<Unit> expand_work(const Manifest& manifest, const std::vector<Sources>& sources,
                              const WorkOptions& options, const Compilers& compilers) {
  const bool given = !options.targets.empty() || !options.native.empty();
  const std::vector<Target>& listed = given ? options.targets : manifest.targets;
  if (!given && listed.empty()) {
    stop("{} names no targets. Add `targets`, or give --targets.", manifest.path.string());
  }
  std::vector<std::pair<size_t, Target>> wanted;
  std::set<Target> idle(listed.begin(), listed.end());
  for (const int capability : options.native) idle.insert({false, capability});
  size_t artifacts = 0;
  std::string with_toolkit;
  for (size_t i = 0; i < manifest.kernels.size(); ++i) {
    const KernelSpec& kernel = manifest.kernels[i];
    if (kernel.variants.empty()) continue;
    const uint32_t toolkit = compilers.at(kernel.compiler)->cuda_version();
    if (toolkit != 0) with_toolkit = " with CUDA " + version_text(toolkit);
    if (!kernel.cuda.allows(toolkit)) {
      warn(fmt::format("skipping kernel '{}': it needs CUDA {}, and this is {}", kernel.label(),
                       kernel.cuda.text(), version_text(toolkit)));
      continue;
    }
    std::set<Target> targets(listed.begin(), listed.end());
    for (const int capability : options.native) {
      const Target target = *targets.insert(native_target(capability, manifest, kernel)).first;
      if (kernel.targets.allows(target)) idle.erase({false, capability});
    }
    for (const Target& target : targets) {
      if (!kernel.targets.allows(target)) continue;
      wanted.emplace_back(i, target);
      idle.erase(target);
      artifacts += kernel.variants.size();
    }
  }
  if (artifacts == 0) {
    stop("there is nothing to build: no kernel's `targets` and `cuda` allow {}{}.",
         TargetRule{0, {idle.begin(), idle.end()}}.text(), with_toolkit);
  }
  if (artifacts > kMaxVariants) {
    stop("the build has {} artifacts; the limit is {}. Build fewer targets at once.", artifacts,
         kMaxVariants);
  }
  for (const Target& target : idle) {
    warn(fmt::format("nothing is built for {}: no kernel's `targets` and `cuda` allow it",
                     target.name()));
  }
  std::vector<Unit> units;
  for (const auto& [i, target] : wanted) {
    const KernelSpec& kernel = manifest.kernels[i];
    const std::vector<const KernelSpec*> members = manifest.module_of(kernel);
    if (members[0] != &kernel) continue;
    Compiler& compiler = *compilers.at(kernel.compiler);
    add_units(units, {&kernel,
                      members,
                      &compiler,
                      compiler.recipe(kernel, sources[i], target, options.debug),
                      {}});
  }
  return units;
}

}  // namespace cubinet
