// `cubinet build`: compiles a manifest into an archive.
#include <fmt/ranges.h>

#include <algorithm>

#include "build/pipeline/builder.hpp"
#include "cli/cache_limit.hpp"
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "cli/project_options.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "load/stopwatch.hpp"

namespace cubinet {
namespace {

struct BuildOptions {
  CompileOptions compile;
  PackOptions pack;
  bool keep_going = false;
  bool verbose = false;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    compile.declare(list);
    pack.declare(list);
    compile.declare_shard(list);
    pack.declare_lock(list);
    pack.key.declare(list);
    list.add("--launcher", compile.tools.toolchain.launcher, "Run nvcc through this program");
    list.add("--keep-going", keep_going, "Build and cache the rest after a failure");
    list.add("-v,--verbose", verbose, "Show each compile as it starts");
  }
};

std::string reproduce_command(const Project& project, const Unit& unit, const Item& item) {
  std::vector<std::string> words{"cubinet", "dump", project.options.manifest,
                                 "--kernel=" + unit.kernel->name};
  if (!unit.kernel->implementation.empty())
    words.push_back("--implementation=" + unit.kernel->implementation);
  for (const Param& param : *item.variants[0])
    words.insert(words.end(), {"--param", param.name + '=' + param.value});
  words.insert(words.end(), {"--targets", unit.recipe.target.name()});
  std::ranges::copy(unit.compiler->arguments(), std::back_inserter(words));
  const auto repeat = [&](const char* option, const std::vector<std::string>& values) {
    for (const std::string& value : values) words.push_back(option + value);
  };
  repeat("--pass-env=", project.options.toolchain.variables);
  repeat("--include-dir=", project.options.additions.include_dirs);
  repeat("--external-include-dir=", project.options.additions.external_include_dirs);
  repeat("--define=", project.options.additions.defines);
  if (project.options.toolchain.timeout_seconds != ToolchainOptions().timeout_seconds) {
    words.insert(words.end(),
                 {"--timeout", std::to_string(project.options.toolchain.timeout_seconds)});
  }
  repeat("--usage=", project.options.usage);
  if (unit.recipe.debug) words.insert(words.end(), {"--profile", "debug"});
  words.insert(words.end(), {"--show", "ptx"});
  std::ranges::transform(words, words.begin(), shell_quote);
  return fmt::format("{}", fmt::join(words, " "));
}

// Prints each failure, and returns one element for each artifact that failed.
Json report_failures(const Project& project, std::vector<Failure> failures) {
  std::ranges::sort(failures, {},
                    [](const Failure& f) { return std::pair(f.batch.unit, f.batch.items[0]); });
  Json listed = Json::array();
  for (const auto& [batch, cause] : failures) {
    const Unit& unit = *batch.unit;
    const std::string target = unit.recipe.target.name();
    const std::vector<Variant> variants = batch.variants();
    const size_t others = variants.size() - 1;
    print_text(stderr, "cubinet: {}{} failed for {} with {}: {}.\n{}To reproduce: {}\n",
               variants[0].label(), others == 0 ? "" : fmt::format(" and {} more", others), target,
               unit.compiler->name(), cause.summary,
               cause.log + (cause.log.empty() || cause.log.ends_with('\n') ? "" : "\n"),
               reproduce_command(project, unit, *batch.items[0]));
    for (const Variant& variant : variants) {
      listed.push_back(artifact_json(variant, target));
      listed.back()["reason"] = cause.summary;
    }
  }
  return listed;
}

// A row for each manifest entry and target.
Json summarise(const Contents& contents) {
  struct Totals {
    size_t variants = 0;
    uint64_t size = 0;
    uint32_t registers = 0;
    uint32_t spill_bytes = 0;
  };
  std::map<std::tuple<std::string, std::string, std::string>, Totals> groups;
  for (const Entry& entry : contents.entries) {
    Totals& totals = groups[{entry.variant.kernel, entry.variant.implementation, entry.target}];
    ++totals.variants;
    totals.size += contents.modules[entry.blob].size;
    totals.registers = std::max(totals.registers, entry.compiled.registers);
    totals.spill_bytes = std::max(totals.spill_bytes, entry.compiled.spill_bytes);
  }
  Json rows = Json::array();
  for (const auto& [key, totals] : groups) {
    const auto& [kernel, implementation, target] = key;
    rows.push_back({{"kernel", kernel},
                    {"implementation", implementation},
                    {"target", target},
                    {"variants", totals.variants},
                    {"size", totals.size},
                    {"registers", totals.registers},
                    {"spill_bytes", totals.spill_bytes}});
  }
  return rows;
}

void print_summary(const Json& kernels) {
  std::vector<std::vector<std::string>> rows{
      {"kernel", "target", "variants", "size", "max registers", "max spill"}};
  for (const Json& row : kernels) {
    rows.push_back({Variant{row["kernel"], row["implementation"], {}}.label(), row["target"],
                    row["variants"].dump(), size_text(row["size"]), row["registers"].dump(),
                    size_text(row["spill_bytes"])});
  }
  print_table(rows);
}

int build(const BuildOptions& options) {
  Stopwatch watch;
  const CacheLimit limit;
  ProjectOptions wanted = options.compile.for_pipeline();
  wanted.outputs = {options.pack.output, options.pack.lock};
  Project project(wanted);
  std::vector<fs::path> inputs = inputs_of(project.manifest, project.sources);
  std::ranges::copy(options.compile.usage, std::back_inserter(inputs));
  const Packing packing(options.pack, inputs);
  Builder builder(project, {packing.jobs(), options.keep_going, options.verbose});
  builder.compile(builder.look_up());
  builder.remember();

  const Json failures = report_failures(project, builder.failures());
  Json result{{"artifacts", project.artifact_count()},
              {"compiled", builder.compiled()},
              {"cached", builder.cached()},
              {"failed", failures.size()},
              {"failures", failures},
              {"kernels", summarise(builder.contents())}};
  if (!failures.empty()) {
    if (options.json) print_json(result);
    stop("{} of {} failed, so {} was not written.{}", failures.size(),
         counted(project.artifact_count(), "artifact"), options.pack.output,
         options.keep_going ? "" : " --keep-going builds the rest.");
  }

  builder.shared_globals().check();
  const uint64_t size = packing.write(builder.contents(),
                                      make_lock(project.manifest, project.sources), &project.store);
  if (builder.compiled() > 0) limit.enforce(cache_folder(wanted.cache_dir));
  result["size"] = size;
  if (options.json) {
    print_json(result);
    return 0;
  }
  print_summary(result["kernels"]);
  print_text(stdout, "{}: {} ({} compiled, {} cached), {}, in {:.1f} s\n", options.pack.output,
             counted(project.artifact_count(), "artifact"), builder.compiled(), builder.cached(),
             size_text(size), watch.lap());
  return 0;
}

}  // namespace

Verb build_verb() { return make_verb("build", "Compile a manifest into an archive", build); }

}  // namespace cubinet
