// The verbs that rehearse a program's start-up: without a GPU, and with one.
#include "build/manifest/spelling.hpp"
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/text.hpp"
#include "load/device_set.hpp"
#include "load/stopwatch.hpp"

namespace cubinet {
namespace {

Catalog open_catalog(const StartArguments& arguments) {
  Catalog catalog;
  if (!arguments.lock.empty()) catalog.lock = read_lock(arguments.lock);
  catalog.trust = Trust::of_environment().demand(read_public_keys(arguments.trust), "--trust");
  if (!arguments.required.empty()) catalog.required = arguments.required;
  catalog.allow_debug = arguments.allow_debug;
  catalog.open({}, arguments.archives);
  return catalog;
}

cubinet_options warning_options(const StartArguments& arguments) {
  return {.flags = arguments.strict ? uint32_t{CUBINET_STRICT} : 0};
}

Json candidate_json(const Candidate& candidate) {
  Json json = artifact_json(candidate.entry->variant, candidate.entry->target);
  json["archive"] = candidate.archive->label();
  return json;
}

struct Verdicts {
  Json chosen = Json::array();
  Json skipped = Json::array();
  Json unusable = Json::array();
  std::vector<std::vector<std::string>> rows;

  void add(const Unusable& fault) {
    unusable.push_back({{"archive", fault.archive}, {"reason", fault.reason}});
    rows.push_back({"skipped", "-", fault.archive, "-", fault.reason});
  }

  void add(const Choice& choice, const Catalog& catalog, const Device& device) {
    for (const Candidate& candidate : choice.candidates) {
      const bool best = &candidate == choice.best();
      rows.push_back({best ? "chosen" : "skipped", candidate.entry->target,
                      candidate.archive->label(), choice.variant().label()});
      (best ? chosen : skipped).push_back(candidate_json(candidate));
      if (best) continue;
      rows.back().push_back(reason_for(candidate, catalog, device));
      skipped.back()["reason"] = rows.back().back();
    }
  }
};

// Reads the chosen artifacts, so that damage shows here as it would in the loader.
void pass_over_damage(Choice& choice) {
  for (Candidate& candidate : choice.candidates) {
    if (candidate.verdict == Verdict::usable && read_code(candidate)) return;
  }
}

}  // namespace

int select(const SelectArguments& arguments, bool json) {
  const int capability = parse_capability(arguments.capability);
  const Device device{"a GPU", capability, parse_version(arguments.driver),
                      arguments.shared_memory_kb == 0 ? shared_memory_of(capability)
                                                      : arguments.shared_memory_kb << 10};
  const Catalog catalog = open_catalog(arguments.start);
  Verdicts verdicts;
  for (const Unusable& fault : catalog.unusable) verdicts.add(fault);
  std::map<std::string, Selection> selections;
  for (const std::string& kernel : kernel_names(catalog)) {
    Selection& selection = selections[kernel] = select_kernel(catalog, device, kernel);
    for (const Unusable& fault : selection.damaged_pages) verdicts.add(fault);
    for (Choice& choice : selection.choices) {
      pass_over_damage(choice);
      verdicts.add(choice, catalog, device);
    }
  }
  if (json) {
    print_json({{"chosen", verdicts.chosen},
                {"skipped", verdicts.skipped},
                {"unusable", verdicts.unusable}});
  } else {
    print_table(verdicts.rows);
  }
  std::fflush(stdout);

  require_kernels(catalog, device, [&](const std::string& kernel) {
    return selections.contains(kernel) ? selections[kernel]
                                       : select_kernel(catalog, device, kernel);
  });
  Warnings warnings(warning_options(arguments.start));
  warnings.give(fallback_warnings(index_damage(catalog), catalog, device));
  for (const auto& [kernel, selection] : selections) {
    warnings.give(fallback_warnings(selection, catalog, device));
    for (const Choice& choice : selection.choices) {
      const Candidate* best = choice.best();
      if (best != nullptr && best->target.ptx) warnings.give({ptx_warning(*best, device)});
    }
  }
  return 0;
}

int load(const StartArguments& arguments, int device, bool json) {
  Stopwatch watch;
  const Catalog catalog = open_catalog(arguments);
  Warnings warnings(warning_options(arguments));
  DeviceSet set(catalog, warnings, device);
  const std::vector<cubinet_kernel*> kernels = set.preload(nullptr);
  const double seconds = watch.lap();
  // A program may list places that hold nothing for it; someone who types a name means it.
  for (const Unusable& passed : catalog.unusable) {
    if (!passed.damaged && !passed.untrusted)
      warn(fmt::format("skipped {}: {}", passed.archive, passed.reason));
  }

  Json artifacts = Json::array();
  std::vector<std::vector<std::string>> rows{{"read ms", "driver ms", "target", "variant"}};
  for (const cubinet_kernel* kernel : kernels) {
    const cubinet_kernel_info info = kernel->info();
    artifacts.push_back(candidate_json(kernel->current()));
    artifacts.back().update(
        {{"read_seconds", info.read_seconds}, {"driver_seconds", info.driver_seconds}});
    rows.push_back({fmt::format("{:.3f}", 1e3 * info.read_seconds),
                    fmt::format("{:.3f}", 1e3 * info.driver_seconds), info.target,
                    kernel->current().entry->variant.label()});
  }
  cubinet_profile profile{};
  set.profile(profile);
  if (json) {
    print_json({{"cubins", profile.cubins},
                {"ptx", profile.ptx},
                {"seconds", seconds},
                {"artifacts", std::move(artifacts)}});
    return 0;
  }
  print_table(rows);
  fmt::print(
      "loaded {} and {} PTX: {:.1f} ms reading, {:.1f} ms in the driver, {:.1f} ms with "
      "CUDA's start-up\n",
      counted(profile.cubins, "cubin"), profile.ptx, 1e3 * profile.read_seconds,
      1e3 * profile.driver_seconds, 1e3 * seconds);
  return 0;
}

}  // namespace cubinet
