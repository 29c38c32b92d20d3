// `cubinet plan`: shows what a build would compile, and why.
#include <fmt/ranges.h>

#include "build/manifest/placeholders.hpp"
#include "build/pipeline/builder.hpp"
#include "build/pipeline/history.hpp"
#include "cli/output.hpp"
#include "cli/project_options.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/resources.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

struct PlanOptions {
  CompileOptions compile;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    compile.declare(list);
    compile.declare_shard(list);
    list.add("--launcher", compile.tools.toolchain.launcher,
             "Count what came through this program as cached");
  }
};

int plan(const PlanOptions& options) {
  Project project(options.compile.for_pipeline());
  Builder builder(project, {available_cores()});
  const std::vector<Batch> missing = builder.look_up();
  builder.probe(missing);
  Json misses = Json::array();
  for (const Batch& batch : missing) {
    const Unit* unit = batch.unit;
    const std::vector<Variant> variants = batch.variants();
    const std::vector<std::string> reasons = miss_reasons(project, *unit);
    const std::string target = unit->recipe.target.name();
    if (!options.json) {
      print_text(stdout, "{} {}: {} to compile\n  {}\n", unit->kernel->label(), target,
                 variants.size(), fmt::join(reasons, "\n  "));
    }
    for (const Variant& variant : variants) {
      misses.push_back(artifact_json(variant, target));
      for (const KernelSpec* kernel : unit->members) {
        if (kernel->name == variant.kernel && kernel->implementation == variant.implementation)
          misses.back()["entry"] = fill_in(kernel->entry, variant.params);
      }
      misses.back()["reasons"] = reasons;
    }
  }
  const size_t total = project.artifact_count();
  if (options.json) {
    print_json({{"artifacts", total}, {"cached", total - misses.size()}, {"compile", misses}});
  } else {
    print_text(stdout, "{}: {} to compile, {} cached\n", counted(total, "artifact"), misses.size(),
               total - misses.size());
  }
  return 0;
}

}  // namespace

Verb plan_verb() { return make_verb("plan", "Show what a build would compile, and why", plan); }

}  // namespace cubinet
