// `cubinet filter`: copies part of an archive.
#include <fmt/ranges.h>

#include <set>

#include "build/manifest/spelling.hpp"
#include "build/usage/record.hpp"
#include "cli/packing.hpp"
#include "cli/thinning.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

struct FilterOptions {
  std::string archive;
  std::vector<std::string> targets;
  std::vector<std::string> kernels;
  std::vector<std::string> usage;
  ThinningOptions thinning;
  PackOptions pack;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archive", archive, "The archive").required();
    list.add("--targets", targets, "The targets to keep").may_be_empty();
    list.add("--kernel", kernels, "NAME or NAME/IMPLEMENTATION to keep; may be repeated");
    add_usage(list, usage);
    thinning.declare(list);
    pack.declare(list);
    pack.key.declare(list);
  }
};

std::string implementation_label(const Entry& entry) {
  return Variant{entry.variant.kernel, entry.variant.implementation, {}}.label();
}

std::set<std::string> wanted_targets(const FilterOptions& options, const Archive& archive) {
  if (options.targets.empty()) return {};
  std::set<std::string> held;
  for (const Entry* entry : archive.entries()) held.insert(entry->target);
  std::set<std::string> wanted;
  for (const Target& target : parse_targets(fmt::format("{}", fmt::join(options.targets, " ")))) {
    wanted.insert(target.name());
    if (held.contains(target.name())) continue;
    warn(fmt::format("{} has nothing for {}; it has {}", options.archive, target.name(),
                     fmt::join(held, ", ")));
  }
  return wanted;
}

std::set<std::string> wanted_kernels(const FilterOptions& options, const Archive& archive) {
  std::set<std::string> held;
  for (const Entry* entry : archive.entries())
    held.insert({entry->variant.kernel, implementation_label(*entry)});
  for (const std::string& name : options.kernels) {
    if (held.contains(name)) continue;
    stop("{} has no kernel '{}'.{}", options.archive, name,
         suggestion(name, {held.begin(), held.end()}));
  }
  return {options.kernels.begin(), options.kernels.end()};
}

std::set<std::string> wanted_variants(const FilterOptions& options, const Archive& archive) {
  if (options.usage.empty()) return {};
  std::vector<Variant> held;
  for (const Entry* entry : archive.entries()) held.push_back(entry->variant);
  UsageRecord::Match match = UsageRecord(options.usage, archive.set().name).match(held);
  for (const Variant& request : match.unmet) {
    warn(fmt::format("{} was asked for, but {} lacks it; `cubinet build --usage` can add it",
                     request.label(), options.archive));
  }
  return std::move(match.keys);
}

Contents wanted_artifacts(const FilterOptions& options,
                          const std::shared_ptr<const Archive>& archive) {
  const auto targets = wanted_targets(options, *archive);
  const auto kernels = wanted_kernels(options, *archive);
  const auto variants = wanted_variants(options, *archive);
  const auto is_wanted = [&](const Entry& entry) {
    return (targets.empty() || targets.contains(entry.target)) &&
           (options.usage.empty() || variants.contains(entry.variant.key())) &&
           (kernels.empty() || kernels.contains(entry.variant.kernel) ||
            kernels.contains(implementation_label(entry)));
  };
  // A module stays whole, or a program could take its kernels from two archives.
  const auto module_of = [](const Entry& entry) {
    return Variant{entry.module, entry.target, entry.variant.params}.key();
  };
  std::set<std::string> modules;
  for (const Entry* entry : archive->entries()) {
    if (!entry->module.empty() && is_wanted(*entry)) modules.insert(module_of(*entry));
  }
  return read_contents(archive, [&](const Entry& entry) {
    return entry.module.empty() ? is_wanted(entry) : modules.contains(module_of(entry));
  });
}

int filter(const FilterOptions& options) {
  const bool picks_artifacts =
      !options.targets.empty() || !options.kernels.empty() || !options.usage.empty();
  if (picks_artifacts == options.thinning.is_asked_for()) {
    misuse(
        "say what to keep, with --targets, --kernel or --usage, or else, for a recording, with "
        "--fitting or --used.");
  }
  std::vector<fs::path> inputs(options.usage.begin(), options.usage.end());
  inputs.insert(inputs.end(), options.thinning.reports.begin(), options.thinning.reports.end());
  inputs.emplace_back(options.archive);
  const Packing packing(options.pack, inputs);
  const auto archive = open_archive(options.archive, Trust::of_environment());
  if (archive->shard())
    stop("{} is one shard of a build. Merge the shards, then filter.", options.archive);
  if (!picks_artifacts && archive->parts().empty())
    stop("{} is not a recording. Filter it with --targets, --kernel or --usage.", options.archive);
  Contents contents = picks_artifacts ? wanted_artifacts(options, archive) : read_contents(archive);
  thin_out(contents, options.thinning);
  if (contents.entries.empty() && contents.parts.empty()) {
    stop("nothing would be left, so {} was not written. `cubinet ls` shows what there is.",
         options.pack.output);
  }
  packing.warn_of_dropped_signature(*archive);
  announce(options.pack.output, contents, packing.write(contents), options.json);
  return 0;
}

}  // namespace

Verb filter_verb() { return make_verb("filter", "Copy part of an archive", filter); }

}  // namespace cubinet
