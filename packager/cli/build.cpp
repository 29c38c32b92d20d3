#include <fmt/ranges.h>

#include <algorithm>

#include "build/manifest/placeholders.hpp"
#include "build/pipeline/builder.hpp"
#include "build/pipeline/history.hpp"
#include "cli/arguments.hpp"
#include "cli/cache_limit.hpp"
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "common/system/resources.hpp"
#include "common/system/text.hpp"
#include "load/stopwatch.hpp"

namespace cubinet {
namespace {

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
    fmt::print(stderr, "cubinet: {}{} failed for {} with {}: {}.\n{}To reproduce: {}\n",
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

size_t artifact_count(const Project& project) {
  size_t count = 0;
  for (const Unit& unit : project.units) {
    for (const Item& item : unit.items) count += item.variants.size() * unit.members.size();
  }
  return count;
}

}  // namespace

int build(const BuildArguments& arguments, bool json) {
  Stopwatch watch;
  const CacheLimit limit;
  ProjectOptions options = project_options(arguments.project);
  options.outputs = {arguments.pack.output, arguments.pack.lock};
  Project project(options);
  std::vector<fs::path> inputs = inputs_of(project.manifest, project.sources);
  std::ranges::copy(arguments.project.usage, std::back_inserter(inputs));
  const Packing packing(arguments.pack, inputs);
  Builder builder(project, {packing.jobs(), arguments.keep_going, arguments.verbose});
  builder.compile(builder.look_up());
  builder.remember();
  for (const std::string& warning : builder.warnings()) warn(warning);

  const Json failures = report_failures(project, builder.failures());
  Json result{{"artifacts", artifact_count(project)},
              {"compiled", builder.compiled()},
              {"cached", builder.cached()},
              {"failed", failures.size()},
              {"failures", failures},
              {"kernels", summarise(builder.contents())}};
  if (!failures.empty()) {
    if (json) print_json(result);
    stop("{} of {} failed, so {} was not written.{}", failures.size(),
         counted(artifact_count(project), "artifact"), arguments.pack.output,
         arguments.keep_going ? "" : " --keep-going builds the rest.");
  }

  const uint64_t size = packing.write(builder.contents(),
                                      make_lock(project.manifest, project.sources), &project.store);
  if (builder.compiled() > 0) limit.enforce(cache_folder(options.cache_dir));
  result["size"] = size;
  if (json) {
    print_json(result);
    return 0;
  }
  print_summary(result["kernels"]);
  fmt::print("{}: {} ({} compiled, {} cached), {}, in {:.1f} s\n", arguments.pack.output,
             counted(artifact_count(project), "artifact"), builder.compiled(), builder.cached(),
             size_text(size), watch.lap());
  return 0;
}

int plan(const ProjectArguments& arguments, bool json) {
  Project project(project_options(arguments));
  Builder builder(project, {available_cores()});
  const std::vector<Batch> missing = builder.look_up();
  builder.probe(missing);
  Json misses = Json::array();
  for (const Batch& batch : missing) {
    const Unit* unit = batch.unit;
    const std::vector<Variant> variants = batch.variants();
    const std::vector<std::string> reasons = miss_reasons(project, *unit);
    const std::string target = unit->recipe.target.name();
    if (!json) {
      fmt::print("{} {}: {} to compile\n  {}\n", unit->kernel->label(), target, variants.size(),
                 fmt::join(reasons, "\n  "));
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
  const size_t total = artifact_count(project);
  if (json) {
    print_json({{"artifacts", total}, {"cached", total - misses.size()}, {"compile", misses}});
  } else {
    fmt::print("{}: {} to compile, {} cached\n", counted(total, "artifact"), misses.size(),
               total - misses.size());
  }
  return 0;
}

int write_lock(const ProjectArguments& arguments, const std::vector<std::string>& trust,
               const std::string& output, bool force) {
  const Manifest manifest = load_manifest(arguments.manifest, additions_of(arguments));
  Snapshot snapshot;
  const std::vector<Sources> sources = scan_sources(manifest, snapshot);
  std::vector<fs::path> inputs = inputs_of(manifest, sources);
  inputs.insert(inputs.end(), trust.begin(), trust.end());
  const Output file = Outputs(inputs, force).claim(output, kLockOutput);
  Lock lock = make_lock(manifest, sources);
  lock.trusted = keys_for_lock(trust, output);
  file.write(lock.text());
  return 0;
}

}  // namespace cubinet
