#include <fmt/ranges.h>

#include <algorithm>

#include "cli/arguments.hpp"
#include "cli/output.hpp"
#include "common/output/outputs.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

bool matches(const Variant& variant, const DumpArguments& arguments) {
  return variant.kernel == arguments.kernel &&
         variant.implementation == arguments.implementation.value_or(variant.implementation) &&
         std::ranges::all_of(arguments.params, [&](const std::string& wanted) {
           return std::ranges::any_of(variant.params, [&](const Param& param) {
             return param.name + '=' + param.value == wanted;
           });
         });
}

std::pair<const Unit*, const Item*> choose(const Project& project, const DumpArguments& arguments) {
  std::vector<std::pair<const Unit*, const Item*>> found;
  std::vector<std::string> names;
  std::vector<std::string> matching;
  std::vector<std::string> namesakes;
  for (const Unit& unit : project.units) {
    for (const KernelSpec* kernel : unit.members) {
      names.push_back(kernel->name);
      if (kernel->name != arguments.kernel) continue;
      const auto variant = [&](const Params* params) {
        return Variant{kernel->name, kernel->implementation, *params};
      };
      for (const Item& item : unit.items) {
        const auto match = std::ranges::find_if(item.variants, [&](const Params* params) {
          return matches(variant(params), arguments);
        });
        namesakes.push_back(variant(item.variants[0]).label() + ' ' + unit.recipe.target.name());
        if (match == item.variants.end()) continue;
        matching.push_back(variant(*match).label() + ' ' + unit.recipe.target.name());
        found.emplace_back(&unit, &item);
      }
    }
  }
  if (found.size() == 1) return found[0];
  if (namesakes.empty()) {
    misuse("no kernel '{}' is built for these targets.{}", arguments.kernel,
           suggestion(arguments.kernel, names));
  }
  std::vector<std::string>& shown = found.empty() ? namesakes : matching;
  shown.resize(std::min<size_t>(shown.size(), 20));
  misuse(
      "{} artifacts match. Choose one with --implementation, --param NAME=VALUE and --targets:\n  "
      "{}",
      found.size(), fmt::join(shown, "\n  "));
}

}  // namespace

int dump(const DumpArguments& arguments) {
  const Project project(project_options(arguments.project));
  const auto [unit, item] = choose(project, arguments);
  const Recipe& recipe = unit->recipe;
  const auto wanted = [&](std::string_view part) {
    return arguments.show.empty() ||
           std::ranges::find(arguments.show, part) != arguments.show.end();
  };
  Outputs outputs(inputs_of(project.manifest, project.sources), arguments.force);
  const auto emit = [&](std::string_view file, const std::string& text) {
    const fs::path path = fs::path(arguments.output) / file;
    if (!arguments.output.empty())
      outputs.claim(path, kCodeOutput, [&] { return text; }).write(text);
    fmt::print("{}\n", arguments.output.empty() ? text : path.string());
    std::fflush(stdout);
  };
  try {
    using View = Compiler::View;
    for (const auto& [part, view] :
         {std::pair("source", View::source), {"ptx", View::ptx}, {"sass", View::sass}}) {
      if (wanted(part))
        fmt::print(stderr, "{}", unit->compiler->show(recipe, item->instance, view, emit));
    }
  } catch (const CompileFailure& failure) {
    stop("{} failed for {} with {}: {}.\n{}", unit->label(*item), recipe.target.name(),
         unit->compiler->name(), failure.summary, failure.log);
  }
  return 0;
}

}  // namespace cubinet
