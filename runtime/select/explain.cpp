#include "select/explain.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "format/error.hpp"

namespace cubinet {
namespace {

constexpr size_t kMaxLines = 40;

std::string version_or_unnamed(const std::string& version) {
  return version.empty() ? "an unnamed version" : version;
}

std::string own_target(const Device& device) { return concat("sm_", device.capability); }

std::string fix_for(Verdict verdict, const Device& device) {
  switch (verdict) {
    case Verdict::wrong_device:
      return concat("Rebuild with --targets ", own_target(device),
                    device.capability >= 90 ? concat(" or ", own_target(device), 'a') : "", '.');
    case Verdict::stale: return "Install or rebuild the archive that matches this program.";
    case Verdict::debug: return "Rebuild with --profile release, or allow debug builds.";
    case Verdict::driver_too_old: return "Upgrade the driver, or rebuild with an older toolkit.";
    case Verdict::too_big: return "Add a variant that needs less shared memory.";
    case Verdict::damaged: return "Install or rebuild the damaged archive again.";
    default: return "Check the artifacts with `cubinet load`.";
  }
}

bool is_cubin_for_device(const Candidate& candidate) {
  return !candidate.target.ptx && candidate.verdict != Verdict::wrong_device;
}

std::string describe(const Device& device) {
  return concat(device.name, " (", capability_text(device.capability), ", driver ",
                version_text(device.driver), ')');
}

}  // namespace

std::string reason_for(const Candidate& candidate, const Catalog& catalog, const Device& device) {
  const Compiled& compiled = candidate.entry->compiled;
  switch (candidate.verdict) {
    case Verdict::usable: return "a better artifact comes first";
    case Verdict::wrong_device:
      return candidate.target.capability == 0 ? "has a target this cubinet does not know"
                                              : "runs on " + candidate.target.reach();
    case Verdict::stale:
      return concat("stale: built from other sources (",
                    version_or_unnamed(candidate.archive->set().version),
                    ") than the program's lock (",
                    version_or_unnamed(catalog.lock ? catalog.lock->version : ""), ')');
    case Verdict::debug: return "a debug build";
    case Verdict::driver_too_old:
      return concat("needs driver ", version_text(driver_needed(compiled, candidate.target)),
                    ", not ", version_text(device.driver));
    case Verdict::too_big:
      return concat("needs ", (shared_memory_needed(compiled) + 1023) >> 10,
                    " KB of shared memory; the device has ", device.shared_memory >> 10, " KB");
    case Verdict::damaged: return "damaged: " + candidate.detail;
    case Verdict::refused: return "refused by the driver: " + candidate.detail;
  }
  return {};
}

std::string explain_failure(const std::string& missing, const Selection& selection,
                            const Catalog& catalog, const Device& device) {
  std::map<std::string, size_t> lines;  // variants that fail alike share a line
  std::set<std::string> fixes;
  // Building for this device is no fix for a kernel that already has a cubin for it.
  std::set<std::string_view> built_for_device;
  for (const Choice& choice : selection.choices) {
    if (std::ranges::any_of(choice.candidates, is_cubin_for_device))
      built_for_device.insert(choice.variant().kernel);
  }
  for (const Choice& choice : selection.choices) {
    for (const Candidate& candidate : choice.candidates) {
      const Variant& variant = choice.variant();
      ++lines[concat(candidate.archive->label(), "  ",
                     Variant{variant.kernel, variant.implementation, {}}.label(), "  ",
                     candidate.entry->target, "  ", reason_for(candidate, catalog, device))];
      if (candidate.verdict != Verdict::wrong_device ||
          !built_for_device.contains(variant.kernel)) {
        fixes.insert(fix_for(candidate.verdict, device));
      }
    }
  }
  for (const auto* list : {&catalog.unusable, &selection.damaged_pages}) {
    for (const Unusable& unusable : *list) {
      lines[concat(unusable.archive, "  ", unusable.reason)] = 1;
      if (unusable.damaged) fixes.insert(fix_for(Verdict::damaged, device));
      if (unusable.untrusted) fixes.insert(kTrustFix);
    }
  }
  if (selection.choices.empty()) {
    for (const auto& archive : catalog.archives) lines[archive->label() + "  does not hold it"] = 1;
    if (!fixes.contains(kTrustFix))
      fixes.insert("Check the name and the archive's path, or add an archive to CUBINET_PATH.");
  }

  std::string text = concat("no usable artifact for ", missing, " on ", describe(device));
  size_t shown = 0;
  for (const auto& [line, count] : lines) {
    if (shown++ == kMaxLines) {
      text += concat("\n  and ", lines.size() - kMaxLines, " more; `cubinet select` lists all");
      break;
    }
    text += concat("\n  ", line, count > 1 ? concat(" (", count, " variants)") : "");
  }
  for (const std::string& fix : fixes) text += '\n' + fix;
  return text;
}

std::vector<Warning> fallback_warnings(const Selection& selection, const Catalog& catalog,
                                       const Device& device) {
  std::vector<Warning> warnings;
  const auto add = [&](const std::string& archive, Verdict verdict, const auto& what) {
    std::string topic = concat(static_cast<int>(verdict), archive);
    if (std::ranges::find(warnings, topic, &Warning::topic) != warnings.end()) return;
    warnings.push_back(
        {std::move(topic), concat("skipped ", what(), ". ", fix_for(verdict, device))});
  };
  for (const auto* list : {&catalog.unusable, &selection.damaged_pages}) {
    for (const Unusable& unusable : *list) {
      if (unusable.untrusted) {
        warnings.push_back(
            {"untrusted " + unusable.archive,
             concat("skipped ", unusable.archive, ": ", unusable.reason, ". ", kTrustFix)});
      }
      if (!unusable.damaged) continue;
      add(unusable.archive, Verdict::damaged,
          [&] { return concat(unusable.archive, ": ", unusable.reason); });
    }
  }
  for (const Choice& choice : selection.choices) {
    for (const Candidate& candidate : choice.candidates) {
      if (candidate.verdict == Verdict::usable) break;
      if (candidate.verdict != Verdict::stale && candidate.verdict != Verdict::damaged) continue;
      add(candidate.archive->label(), candidate.verdict, [&] {
        return concat(choice.variant().label(), " for ", candidate.entry->target, " in ",
                      candidate.archive->label(), ", ", reason_for(candidate, catalog, device));
      });
    }
  }
  return warnings;
}

Warning ptx_warning(const Candidate& candidate, const Device& device) {
  return {"ptx", concat("no usable cubin of ", candidate.entry->variant.label(), " for ",
                        describe(device), ", so the driver compiles ", candidate.entry->target,
                        " PTX, which is slow to load. ", fix_for(Verdict::wrong_device, device))};
}

void require_kernels(const Catalog& catalog, const Device& device,
                     const std::function<Selection(const std::string&)>& attempt) {
  Selection failed;
  const auto is_usable = [&](const std::string& kernel) {
    Selection selection = attempt(kernel);
    if (selection.usable()) return true;
    std::ranges::move(selection.choices, std::back_inserter(failed.choices));
    std::ranges::move(selection.damaged_pages, std::back_inserter(failed.damaged_pages));
    return false;
  };

  const std::vector<std::string> required = required_kernels(catalog, device);
  std::string missing;
  size_t count = 0;
  for (const std::string& kernel : required) {
    if (is_usable(kernel) || ++count > kMaxLines) continue;
    missing += concat(missing.empty() ? "'" : ", '", kernel, "'");
  }
  if (count > 0) {
    missing = (count > 1 ? "kernels " : "kernel ") + missing;
    if (count > kMaxLines) missing += concat(" and ", count - kMaxLines, " more");
  } else if (required.empty() && std::ranges::none_of(kernel_names(catalog), is_usable)) {
    missing = "any kernel";
    failed.damaged_pages = index_damage(catalog).damaged_pages;
  } else {
    return;
  }
  fail(CUBINET_NO_KERNEL, explain_failure(missing, failed, catalog, device));
}

}  // namespace cubinet
