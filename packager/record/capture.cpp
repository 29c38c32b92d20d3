#include "record/capture.hpp"

#include <algorithm>

#include "common/archive/layout.hpp"
#include "common/system/byte_progress.hpp"
#include "common/system/jobs.hpp"
#include "common/system/process.hpp"
#include "record/limits.hpp"
#include "record/tools.hpp"

namespace cubinet {
namespace {

std::vector<Answer> answers_for(const Jit& jit, const Fit& bases,
                                const std::vector<Finding>& findings) {
  // The command was given a base's answers, so its new entries were keyed by those.
  for (const FittingPart& base : bases.parts) {
    if (label_of(*base.part) == jit.label() && !base.part->answers.empty())
      return base.part->answers;
  }
  const bool needed =
      jit.compiler.kind.empty() || std::ranges::any_of(findings, [&](const Finding& each) {
        return each.jit == &jit && each.entry.kind == jit.compiler.kind;
      });
  return needed ? ask_compiler(jit.compiler) : std::vector<Answer>{};
}

Part part_for(const Jit& jit, std::vector<Answer> answers, Installation& installation) {
  Part part{jit.name, jit.variable, {}, std::move(answers)};
  // What was compiled with no GPU names its target in the JIT's own key, and so fits any machine.
  const Requirement& gpu = installation.state(std::string(kGpu));
  if (!gpu.version.empty()) part.requirements.push_back(gpu);
  if (jit.is_folder() || !installation.folder(jit.requirements[0]).empty()) {
    for (const std::string& name : jit.requirements)
      part.requirements.push_back(installation.state(name));
  } else {
    warn(fmt::format(
        "{} compiled something, but {} has no {}, so a change of its version will not be "
        "noticed. Name the command's Python with --python.",
        jit.name, installation.interpreter().value_or("this machine").string(),
        jit.requirements[0]));
  }
  part.requirements.push_back(installation.state(std::string(kProcessor)));
  return part;
}

// A link is recorded as the file that it leads to, but only within its own cache.
bool can_pack(const fs::path& cache, const std::string& path) {
  std::error_code broken;
  const fs::path real = fs::canonical(cache / path, broken);
  if (fs::is_regular_file(real, broken) && real.native().starts_with(cache.native() + '/'))
    return true;
  warn(fmt::format(
      "{} in {}'s cache is not recorded: it is not a file, or a link to one in that cache", path,
      cache.filename().string()));
  return false;
}

struct Source {
  fs::path path;
  RecordedFile* file;
  bool known;  // whether the JIT's files can be trusted to be what their names say
  std::vector<Module> modules;
};

void read_source(Source& source, const fs::path& root, const Placeholders& placeholders,
                 const std::shared_ptr<Spool>& spool) {
  std::string bytes = read_file(source.path, RecordingLimits::kFileBytes);
  source.file->executable =
      (fs::status(source.path).permissions() & fs::perms::owner_exec) != fs::perms::none;
  source.file->has_paths =
      placeholders.hide(bytes, root, source.known && is_text_file(source.file->path));
  for (uint64_t at = 0; at < bytes.size(); at += kRecordedBlockBytes) {
    const std::string_view stretch = std::string_view(bytes).substr(at, kRecordedBlockBytes);
    Module& module = source.modules.emplace_back(Module{"", stretch.size(), digest_of(stretch)});
    if (source.file->has_paths) {
      module.read = [spool, place = spool->add(stretch)] { return spool->get(place); };
      continue;
    }
    module.read = [path = source.path, at, size = module.size, digest = module.digest] {
      std::string again = naming(path, [&] { return Storage::file(path).read(at, size); });
      if (digest_of(again) != digest) stop("{} changed while it was being packed", path.string());
      return again;
    };
  }
}

}  // namespace

Contents capture(Replay& replay, std::vector<Finding> findings, unsigned jobs) {
  const fs::path& root = replay.workspace().root();
  std::erase_if(findings, [&](const Finding& finding) {
    return !can_pack(root / finding.jit->label(), finding.entry.files[0].path);
  });
  Contents contents;
  std::vector<const Jit*> jits;
  for (Finding& finding : findings) {
    finding.entry.part = std::ranges::find(jits, finding.jit) - jits.begin();
    if (finding.entry.part == jits.size()) {
      jits.push_back(finding.jit);
      contents.parts.push_back(part_for(
          *finding.jit, answers_for(*finding.jit, replay.fit(), findings), replay.installation()));
    }
    contents.cache_entries.push_back(std::move(finding.entry));
  }

  std::vector<Source> sources;
  RecordingLimits limits;
  uint64_t largest = 0;
  for (CacheEntry& entry : contents.cache_entries) {
    const Jit& jit = *jits[entry.part];
    for (RecordedFile& file : entry.files) {
      sources.push_back({root / jit.label() / file.path, &file, !jit.is_folder()});
      const uint64_t size = fs::file_size(sources.back().path);
      limits.count(file.path, size);
      largest = std::max(largest, size);
    }
  }
  const Placeholders placeholders(packages_of(jits), replay.installation());
  const auto spool = std::make_shared<Spool>();
  ByteProgress progress("reading the caches", limits.bytes());
  parallel_for(sources.size(), packing_jobs(jobs, largest), [&](size_t i) {
    throw_if_interrupted();
    read_source(sources[i], root, placeholders, spool);
    for (const Module& module : sources[i].modules) progress.add(module.size);
  });
  for (Source& source : sources) {
    for (Module& module : source.modules) {
      source.file->blobs.push_back(contents.modules.size());
      contents.modules.push_back(std::move(module));
    }
  }
  return contents;
}

}  // namespace cubinet
