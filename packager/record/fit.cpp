#include "record/fit.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "record/distributions.hpp"
#include "record/limits.hpp"
#include "record/requirements.hpp"

namespace cubinet {
namespace {

std::string difference(const Requirement& recorded, const Requirement& here) {
  if (recorded.version == here.version) {
    return fmt::format(
        "recorded with {} {} (build {:.8}), but this machine has another build of {} ({:.8})",
        recorded.name, recorded.version, recorded.build, here.version, here.build);
  }
  const auto text = [&](const Requirement& state) {
    if (state.version.empty()) return "no " + state.name;
    return state.name == kGpu ? state.version : state.name + ' ' + state.version;
  };
  return fmt::format("recorded with {}, but this machine has {}", text(recorded), text(here));
}

}  // namespace

std::string Skipped::text() const {
  if (jits.empty()) return fmt::format("skipped {}: {}", archive, reason);
  return fmt::format("skipped {} in {}: {}", fmt::join(jits, ", "), archive, reason);
}

std::string misfit(const Part& part, Installation& installation) {
  if (part.jit == "folder") {
    const std::string fault = folder_variable_fault(part.variable);
    if (!fault.empty()) return fault;
  } else if (std::ranges::count(known_jits(), part.jit, &Jit::name) == 0) {
    return "this cubinet does not know that JIT; upgrade cubinet";
  }
  std::vector<std::string> differences;
  bool is_python = false;  // whether a package is missing
  for (const Requirement& recorded : part.requirements) {
    const Requirement& here = installation.state(recorded.name);
    if (recorded == here) continue;
    differences.push_back(difference(recorded, here));
    is_python |= !recorded.build.empty() && here.version.empty();
  }
  if (is_python && installation.interpreter()) {
    differences.push_back(fmt::format("if the command's Python is not {}, name it with --python",
                                      installation.interpreter()->string()));
  }
  return fmt::format("{}", fmt::join(differences, "; "));
}

bool Fit::is_useful() const {
  return std::ranges::any_of(parts, [](auto& each) { return each.part->jit != kBytecodeJit; });
}

std::vector<std::string> Fit::reasons() const {
  if (skipped.empty()) return {"no source holds a *.cubinet file for this GPU and these packages"};
  std::vector<std::string> texts;
  std::ranges::transform(skipped, std::back_inserter(texts), &Skipped::text);
  return texts;
}

std::vector<Skipped> Fit::surprises() const {
  if (!is_useful()) return skipped;
  std::set<std::string> served;
  for (const FittingPart& each : parts) served.insert(label_of(*each.part));
  std::vector<Skipped> surprises;
  for (Skipped each : skipped) {
    const bool is_whole = each.jits.empty();
    std::erase_if(each.jits, [&](const std::string& jit) { return served.contains(jit); });
    if (is_whole || (!each.is_foreign && !each.jits.empty())) surprises.push_back(std::move(each));
  }
  return surprises;
}

void Fitter::skip(const std::string& archive, const std::string& reason) {
  fit_.skipped.push_back({archive, {}, reason});
}

void Fitter::skip_part(const std::string& archive, const Part& part, const std::string& reason) {
  const auto is_own = [&](const Skipped& each) { return each.archive == archive; };
  const auto first = std::find_if_not(fit_.skipped.rbegin(), fit_.skipped.rend(), is_own).base();
  auto same = std::ranges::find(first, fit_.skipped.end(), reason, &Skipped::reason);
  if (same == fit_.skipped.end()) same = fit_.skipped.insert(same, {archive, {}, reason});
  if (std::ranges::count(same->jits, label_of(part)) == 0) same->jits.push_back(label_of(part));
  same->is_foreign = std::ranges::any_of(part.requirements, [&](const Requirement& recorded) {
    const Requirement& here = installation_.state(recorded.name);
    return is_hardware(recorded) ? recorded != here
                                 : !recorded.build.empty() && here.version.empty();
  });
}

std::string Fitter::clash(const Part& part, const std::string& archive) {
  const auto jit = std::ranges::find(known_jits(), part.jit, &Jit::name);
  const auto answer = std::ranges::find(part.answers, "nvcc", &Answer::program);
  if (jit == known_jits().end() || jit->nvcc_variable.empty() || answer == part.answers.end())
    return "";
  const auto& [version, source] =
      nvcc_versions_.try_emplace(part.jit, answer->output, archive).first->second;
  if (version == answer->output) return "";
  return fmt::format(
      "recorded with another nvcc than the part in use, from {}. Record both with one toolkit",
      source);
}

void Fitter::expect_recording(const Archive& archive) const {
  if (const auto objection = trust_.objection(archive))
    stop("it {}. Use one that a trusted key has signed, or sign it with `cubinet sign`",
         *objection);
  if (archive.parts().empty()) stop("it is not a recording. Make one with `cubinet record`");
}

bool Fitter::is_worth_fetching(const Archive& head) {
  try {
    expect_recording(head);
  } catch (const Error& error) {
    skip(head.label(), error.what());
    return false;
  }
  const auto fits = [&](const Part& part) { return misfit(part, installation_).empty(); };
  if (std::ranges::any_of(head.parts(), fits)) return true;
  for (const Part& part : head.parts()) skip_part(head.label(), part, misfit(part, installation_));
  return false;
}

void Fitter::add(const std::string& path) {
  std::shared_ptr<const Archive> archive;
  try {
    archive = std::make_shared<const Archive>(Storage::file(path));
  } catch (const Error& error) {
    skip(path, error.what());
  }
  if (archive) add(archive);
}

void Fitter::add(const std::shared_ptr<const Archive>& archive) {
  std::vector<std::vector<const CacheEntry*>> entries(archive->parts().size());
  try {
    expect_recording(*archive);
    if (archive->cut_short()) stop("the file is cut short. Copy it again");
    RecordingLimits limits;
    for (const CacheEntry* entry : archive->cache_entries()) {
      entries[entry->part].push_back(entry);
      for (const RecordedFile& file : entry->files)
        limits.count(file.path, size_of(*archive, file));
    }
  } catch (const Error& error) {
    skip(archive->label(), error.what());
    return;
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    const Part& part = archive->parts()[i];
    if (part.jit == "folder" && !fit_.folders.contains(part.variable) &&
        folder_variable_fault(part.variable).empty())
      fit_.folders.insert(part.variable);
    for (const Requirement& each : part.requirements) {
      if (each.name.starts_with(kDistribution)) fit_.distributions.insert(each.name);
    }
    std::string reason = misfit(part, installation_);
    if (reason.empty()) reason = clash(part, archive->label());
    if (reason.empty()) {
      fit_.parts.push_back({archive, &part, std::move(entries[i])});
    } else {
      skip_part(archive->label(), part, reason);
    }
  }
}

}  // namespace cubinet
