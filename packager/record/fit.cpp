#include "record/fit.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "record/limits.hpp"
#include "select/catalog.hpp"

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

// A JIT that is always given the recorded answers can be given only one part's.
std::string clash(const Part& part, const Fit& fit) {
  const auto jit = std::ranges::find(known_jits(), part.jit, &Jit::name);
  if (jit == known_jits().end() || jit->nvcc_variable.empty()) return "";
  const auto version = [](const Part& each) {
    const auto answer = std::ranges::find(each.answers, "nvcc", &Answer::program);
    return answer == each.answers.end() ? "" : answer->output;
  };
  for (const FittingPart& used : fit.parts) {
    const std::string ours = version(part), theirs = version(*used.part);
    if (used.part->jit != part.jit || ours.empty() || theirs.empty() || ours == theirs) continue;
    return fmt::format(
        "recorded with another nvcc than the part in use, from {}. Record both with one toolkit",
        used.archive->label());
  }
  return "";
}

void add_archive(const std::string& path, const Trust& trust, Installation& installation,
                 Fit& fit) {
  std::shared_ptr<const Archive> archive;
  std::vector<std::vector<const CacheEntry*>> entries;
  try {
    archive = std::make_shared<const Archive>(Storage::file(path));
    if (const auto objection = trust.objection(*archive))
      stop("it {}. Use one that a trusted key has signed, or sign it with `cubinet sign`",
           *objection);
    if (archive->parts().empty()) stop("it is not a recording. Make one with `cubinet record`");
    if (archive->cut_short()) stop("the file is cut short. Copy it again");
    entries.resize(archive->parts().size());
    RecordingLimits limits;
    for (const CacheEntry* entry : archive->cache_entries()) {
      entries[entry->part].push_back(entry);
      for (const RecordedFile& file : entry->files)
        limits.count(file.path, size_of(*archive, file));
    }
  } catch (const Error& error) {
    fit.skipped.push_back({path, {}, error.what()});
    return;
  }
  const size_t first = fit.skipped.size();
  for (size_t i = 0; i < entries.size(); ++i) {
    const Part& part = archive->parts()[i];
    if (part.jit == "folder" && folder_variable_fault(part.variable).empty()) {
      fit.folders.push_back(part.variable);
    }
    std::string reason = misfit(part, installation);
    if (reason.empty()) reason = clash(part, fit);
    if (reason.empty()) {
      fit.parts.push_back({archive, &part, std::move(entries[i])});
      continue;
    }
    auto same =
        std::ranges::find(fit.skipped.begin() + first, fit.skipped.end(), reason, &Skipped::reason);
    if (same == fit.skipped.end()) same = fit.skipped.insert(same, {path, {}, reason});
    same->jits.push_back(label_of(part));
  }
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

Fit fit_parts(const std::vector<std::string>& paths, const Trust& trust,
              Installation& installation) {
  Fit fit;
  for (const std::string& path : paths) {
    const std::vector<std::string> files = archives_at(path);
    if (files.empty()) fit.skipped.push_back({path, {}, "it holds no *.cubinet file"});
    for (const std::string& file : files) add_archive(file, trust, installation, fit);
  }
  return fit;
}

}  // namespace cubinet
