// `cubinet dump`: shows one variant's source, PTX and SASS.
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/project_options.hpp"
#include "cli/verbs.hpp"
#include "common/output/outputs.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

struct DumpOptions {
  CompileOptions compile;
  std::string kernel;
  std::optional<std::string> implementation;
  std::vector<std::string> params;
  std::vector<std::string> show;
  std::string output;
  bool force = false;

  void declare(OptionList& list) {
    compile.declare(list);
    list.add("--kernel", kernel, "The kernel's name").required();
    list.add("--implementation", implementation, "Its implementation").may_be_empty();
    list.add("--param", params, "NAME=VALUE; may be repeated");
    list.add("--show", show, "Default: all three")
        .comma_separated()
        .one_of({"source", "ptx", "sass"});
    list.add("-o,--output", output, "Write files to this folder, not to stdout");
    add_force(list, force);
  }
};

bool matches(const Variant& variant, const DumpOptions& options) {
  return variant.kernel == options.kernel &&
         variant.implementation == options.implementation.value_or(variant.implementation) &&
         std::ranges::all_of(options.params, [&](const std::string& wanted) {
           return std::ranges::any_of(variant.params, [&](const Param& param) {
             return param.name + '=' + param.value == wanted;
           });
         });
}

std::pair<const Unit*, const Item*> choose(const Project& project, const DumpOptions& options) {
  std::vector<std::pair<const Unit*, const Item*>> found;
  std::vector<std::string> names;
  std::vector<std::string> matching;
  std::vector<std::string> namesakes;
  for (const Unit& unit : project.units) {
    for (const KernelSpec* kernel : unit.members) {
      names.push_back(kernel->name);
      if (kernel->name != options.kernel) continue;
      const auto variant = [&](const Params* params) {
        return Variant{kernel->name, kernel->implementation, *params};
      };
      for (const Item& item : unit.items) {
        const auto match = std::ranges::find_if(
            item.variants, [&](const Params* params) { return matches(variant(params), options); });
        namesakes.push_back(variant(item.variants[0]).label() + ' ' + unit.recipe.target.name());
        if (match == item.variants.end()) continue;
        matching.push_back(variant(*match).label() + ' ' + unit.recipe.target.name());
        found.emplace_back(&unit, &item);
      }
    }
  }
  if (found.size() == 1) return found[0];
  if (namesakes.empty()) {
    misuse("no kernel '{}' is built for these targets.{}", options.kernel,
           suggestion(options.kernel, names));
  }
  std::vector<std::string>& shown = found.empty() ? namesakes : matching;
  shown.resize(std::min<size_t>(shown.size(), 20));
  misuse(
      "{} artifacts match. Choose one with --implementation, --param NAME=VALUE and --targets:\n  "
      "{}",
      found.size(), fmt::join(shown, "\n  "));
}

int dump(const DumpOptions& options) {
  const Project project(options.compile.for_pipeline());
  const auto [unit, item] = choose(project, options);
  const Recipe& recipe = unit->recipe;
  const auto wanted = [&](std::string_view part) {
    return options.show.empty() || std::ranges::find(options.show, part) != options.show.end();
  };
  Outputs outputs(inputs_of(project.manifest, project.sources), options.force);
  const auto emit = [&](std::string_view file, const std::string& text) {
    const fs::path path = fs::path(options.output) / file;
    if (!options.output.empty()) outputs.claim(path, kCodeOutput, [&] { return text; }).write(text);
    fmt::print("{}\n", options.output.empty() ? text : path.string());
    std::fflush(stdout);
  };
  try {
    using View = Compiler::View;
    for (const auto& [part, view] :
         {std::pair("source", View::source), {"ptx", View::ptx}, {"sass", View::sass}}) {
      if (wanted(part))
        print_text(stderr, "{}", unit->compiler->show(recipe, item->instance, view, emit));
    }
  } catch (const CompileFailure& failure) {
    stop("{} failed for {} with {}: {}.\n{}", unit->label(*item), recipe.target.name(),
         unit->compiler->name(), failure.summary, failure.log);
  }
  return 0;
}

}  // namespace

Verb dump_verb() { return make_verb("dump", "Show one variant's source, PTX and SASS", dump); }

}  // namespace cubinet
