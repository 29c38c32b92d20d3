// `cubinet select`: shows what the loader would pick, with no GPU.
#include "build/manifest/spelling.hpp"
#include "cli/start_options.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"

namespace cubinet {
namespace {

struct SelectOptions {
  StartOptions start;
  std::string capability;
  std::string driver;
  unsigned shared_memory_kb = 0;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    start.declare(list);
    list.add("--cc", capability, "The GPU's compute capability, such as 9.0").required();
    list.add("--driver", driver, "The driver's CUDA version, such as 13.0").required();
    list.add("--shared-memory", shared_memory_kb, "KB per block. Default: that of the capability")
        .at_most(1'000'000);
  }
};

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

int show_selection(const SelectOptions& options) {
  const int capability = parse_capability(options.capability);
  const Device device{"a GPU", capability, parse_version(options.driver),
                      options.shared_memory_kb == 0 ? shared_memory_of(capability)
                                                    : options.shared_memory_kb << 10};
  const Catalog catalog = options.start.open_catalog();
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
  if (options.json) {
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
  Warnings warnings(options.start.warning_options());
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

}  // namespace

Verb select_verb() {
  return make_verb("select", "Show what the loader would pick; needs no GPU", show_selection);
}

}  // namespace cubinet
