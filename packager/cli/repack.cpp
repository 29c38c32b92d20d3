// The verbs that write an archive without compiling.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "build/import/folder.hpp"
#include "build/manifest/spelling.hpp"
#include "build/usage/record.hpp"
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "common/archive/merge.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "record/limits.hpp"
#include "record/wording.hpp"

namespace cubinet {
namespace {

int announce(const PackArguments& pack, const Contents& contents, uint64_t size, bool json) {
  std::set<std::string> artifacts;
  for (const Entry& entry : contents.entries)
    artifacts.insert(entry.target + '\0' + entry.variant.key());
  if (json) {
    Json result{{"artifacts", artifacts.size()}, {"size", size}};
    if (!contents.parts.empty()) {
      result.update(
          {{"parts", contents.parts.size()}, {"entries", count_compiled(contents.cache_entries)}});
    }
    print_json(result);
  } else if (!contents.parts.empty()) {
    fmt::print("{}: {}, {}\n", pack.output, recording_text(contents.parts, contents.cache_entries),
               size_text(size));
  } else {
    fmt::print("{}: {}, {}\n", pack.output, counted(artifacts.size(), "artifact"), size_text(size));
  }
  return 0;
}

std::string implementation_label(const Entry& entry) {
  return Variant{entry.variant.kernel, entry.variant.implementation, {}}.label();
}

std::set<std::string> wanted_targets(const FilterArguments& arguments, const Archive& archive) {
  if (arguments.targets.empty()) return {};
  std::set<std::string> held;
  for (const Entry* entry : archive.entries()) held.insert(entry->target);
  std::set<std::string> wanted;
  for (const Target& target : parse_targets(fmt::format("{}", fmt::join(arguments.targets, " ")))) {
    wanted.insert(target.name());
    if (held.contains(target.name())) continue;
    warn(fmt::format("{} has nothing for {}; it has {}", arguments.archive, target.name(),
                     fmt::join(held, ", ")));
  }
  return wanted;
}

std::set<std::string> wanted_kernels(const FilterArguments& arguments, const Archive& archive) {
  std::set<std::string> held;
  for (const Entry* entry : archive.entries())
    held.insert({entry->variant.kernel, implementation_label(*entry)});
  for (const std::string& name : arguments.kernels) {
    if (held.contains(name)) continue;
    stop("{} has no kernel '{}'.{}", arguments.archive, name,
         suggestion(name, {held.begin(), held.end()}));
  }
  return {arguments.kernels.begin(), arguments.kernels.end()};
}

std::set<std::string> wanted_variants(const FilterArguments& arguments, const Archive& archive) {
  if (arguments.usage.empty()) return {};
  std::vector<Variant> held;
  for (const Entry* entry : archive.entries()) held.push_back(entry->variant);
  UsageRecord::Match match = UsageRecord(arguments.usage, archive.set().name).match(held);
  for (const Variant& request : match.unmet) {
    warn(fmt::format("{} was asked for, but {} lacks it; `cubinet build --usage` can add it",
                     request.label(), arguments.archive));
  }
  return std::move(match.keys);
}

}  // namespace

int merge(const std::vector<std::string>& archives, const PackArguments& pack, bool json) {
  const Packing packing(pack, {archives.begin(), archives.end()});
  Contents contents = merge_archives(archives);
  if (contents.name.empty()) contents.name = fs::path(pack.output).stem();
  expect_within_limits(contents);
  warn_of_dropped_signatures(archives, pack.output);
  return announce(pack, contents, packing.write(contents), json);
}

int filter(const FilterArguments& arguments, const PackArguments& pack, bool json) {
  if (arguments.targets.empty() && arguments.kernels.empty() && arguments.usage.empty()) {
    misuse("say what to keep, with --targets, --kernel or --usage.");
  }
  std::vector<fs::path> inputs(arguments.usage.begin(), arguments.usage.end());
  inputs.emplace_back(arguments.archive);
  const Packing packing(pack, inputs);
  const auto archive = open_archive(arguments.archive);
  if (archive->shard())
    stop("{} is one shard of a build. Merge the shards, then filter.", arguments.archive);
  const auto targets = wanted_targets(arguments, *archive);
  const auto kernels = wanted_kernels(arguments, *archive);
  const auto variants = wanted_variants(arguments, *archive);
  const auto is_wanted = [&](const Entry& entry) {
    return (targets.empty() || targets.contains(entry.target)) &&
           (arguments.usage.empty() || variants.contains(entry.variant.key())) &&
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
  const Contents contents = read_contents(arguments.archive, [&](const Entry& entry) {
    return entry.module.empty() ? is_wanted(entry) : modules.contains(module_of(entry));
  });
  if (contents.entries.empty()) {
    stop("nothing would be left, so {} was not written. `cubinet ls` shows what there is.",
         pack.output);
  }
  warn_of_dropped_signatures({arguments.archive}, pack.output);
  return announce(pack, contents, packing.write(contents), json);
}

int import_binaries(const ImportArguments& arguments, const PackArguments& pack, bool json) {
  const std::vector<fs::path> files = importable_files(arguments.source);
  const Packing packing(pack, files);
  const fs::path source = fs::canonical(arguments.source);
  const std::string name =
      arguments.naming.name.value_or(fs::is_directory(source) ? source.filename() : source.stem());
  if (name.empty()) misuse("the set needs a name. Give one with --name.");
  Contents contents = import_files(arguments.source, files, packing.jobs());
  contents.name = name;
  contents.version = arguments.naming.version.value_or("");
  return announce(pack, contents, packing.write(contents, lock_of(contents)), json);
}

}  // namespace cubinet
