#include "record/capture.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/archive/layout.hpp"
#include "common/archive/merge.hpp"
#include "common/system/byte_progress.hpp"
#include "common/system/jobs.hpp"
#include "common/system/process.hpp"
#include "record/limits.hpp"
#include "record/placeholders.hpp"
#include "record/secrets.hpp"
#include "record/tools.hpp"

namespace cubinet {
namespace {

// Warns once for each reason, with the names of all that it covers.
class Shortfalls {
 public:
  void not_kept(const std::string& jit, const std::string& what, const std::string& reason) {
    names_["not recorded, because " + reason].insert(jit + ' ' + what);
  }
  void bound(const std::string& jit, const std::string& what, const std::string& reason) {
    names_["recorded for these paths only, because " + reason].insert(jit + ' ' + what);
  }
  void print() const {
    for (const auto& [reason, names] : names_)
      warn(fmt::format("{}: {}", reason, fmt::join(names, ", ")));
  }

 private:
  std::map<std::string, std::set<std::string>> names_;
};

Part part_for(const Jit& jit, bool needs_this_cpu, Installation& installation) {
  Part part{jit.name, jit.variable};
  // What was compiled with no GPU names its target in the JIT's own key, and so fits any machine.
  const Requirement& gpu = installation.state(kGpu);
  if (!gpu.version.empty()) part.requirements.push_back(gpu);
  if (jit.requirements.empty() || !installation.folder(jit.requirements[0]).empty()) {
    for (const std::string& name : jit.requirements)
      part.requirements.push_back(installation.state(name));
  } else {
    warn(fmt::format(
        "{} compiled something, but {} has no {}, so a change of its version will not be "
        "noticed. Name the command's Python with --python.",
        jit.name, installation.interpreter().value_or("this machine").string(),
        jit.requirements[0]));
  }
  part.requirements.push_back(installation.state(kProcessor));
  if (needs_this_cpu) part.requirements.push_back(installation.state(kCpuFeatures));
  return part;
}

// A link is recorded as the file that it leads to, but only within its own cache.
bool can_pack(const fs::path& cache, const fs::path& file) {
  std::error_code broken;
  const fs::path real = fs::canonical(file, broken);
  return fs::is_regular_file(real, broken) && real.native().starts_with(cache.native() + '/');
}

// A file that is to be packed, and what reading it has shown.
struct Source {
  Finding* finding;
  RecordedFile* file;
  fs::path path;
  std::vector<Module> modules;
  std::string secret;  // the variable whose value it holds
};

void read_source(Source& source, const fs::path& root, const SecretFinder& secrets,
                 const std::shared_ptr<Spool>& spool) {
  std::string bytes = read_file(source.path, RecordingLimits::kFileBytes);
  source.file->executable =
      (fs::status(source.path).permissions() & fs::perms::owner_exec) != fs::perms::none;
  source.file->has_paths = contains(bytes, root.native());
  if (source.file->has_paths) replace_all(bytes, root.native(), root_placeholder());
  source.secret = secrets.find_in(bytes);
  if (source.secret.empty()) source.secret = secrets.find_in(source.file->path);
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

// Marks each finding that holds a variable's value as unusable.
std::vector<Source> read_sources(std::vector<Finding>& findings, const fs::path& root,
                                 unsigned jobs) {
  std::vector<Source> sources;
  RecordingLimits limits;
  uint64_t largest = 0;
  for (Finding& finding : findings) {
    const fs::path cache = root / finding.jit->label();
    if (!can_pack(cache, finding.file))
      finding.unusable = "it is not a file, or a link to one in that cache";
    if (!finding.unusable.empty()) continue;
    for (RecordedFile& file : finding.entry.files) {
      sources.push_back({&finding, &file, cache / file.path});
      const uint64_t size = fs::file_size(sources.back().path);
      limits.count(file.path, size);
      largest = std::max(largest, size);
    }
  }
  const SecretFinder secrets(current_environment());
  const auto spool = std::make_shared<Spool>();
  ByteProgress progress("reading the caches", limits.bytes());
  parallel_for(sources.size(), packing_jobs(jobs, largest), [&](size_t i) {
    throw_if_interrupted();
    read_source(sources[i], root, secrets, spool);
    for (const Module& module : sources[i].modules) progress.add(module.size);
  });
  for (const Source& source : sources) {
    if (!source.secret.empty()) source.finding->unusable = "it holds the value of " + source.secret;
  }
  std::erase_if(sources, [](const Source& source) { return !source.finding->unusable.empty(); });
  return sources;
}

// Files of equal times get equal ranks, since a build tool tells "older" from "no newer".
void rank_times(std::vector<Source>& sources) {
  std::map<const Jit*, std::map<fs::file_time_type, std::vector<RecordedFile*>>> times;
  for (Source& source : sources)
    times[source.finding->jit][fs::last_write_time(source.path)].push_back(source.file);
  for (const auto& [jit, ranks] : times) {
    for (uint32_t order = 0; const auto& [time, files] : ranks) {
      ++order;
      for (RecordedFile* file : files) file->order = order;
    }
  }
}

// The command was given a base's answers, so its new entries were keyed by those.
std::vector<Answer> answers_of(const Jit& jit, const Fit& bases) {
  for (const FittingPart& base : bases.parts) {
    if (label_of(*base.part) == jit.label()) return base.part->answers;
  }
  return {};
}

}  // namespace

Contents capture(Replay& replay, unsigned jobs) {
  Shortfalls shortfalls;
  std::vector<Work> work = replay.events().read();
  const Observations& seen = replay.events().observations();
  Installation& installation = replay.installation();
  if (seen.python) installation.use_python(seen.python->first, seen.python->second);
  for (const auto& [jit, reason] : seen.bound) shortfalls.bound(jit, "module", reason);

  std::vector<Finding> findings = replay.scanner().next(true);
  std::vector<Source> sources = read_sources(findings, replay.folder().root(), jobs);
  rank_times(sources);
  Contents contents;
  for (Source& source : sources) {
    for (Module& module : source.modules) {
      source.file->blobs.push_back(contents.modules.size());
      contents.modules.push_back(std::move(module));
    }
  }

  const std::vector<Answer> answers = ask_compilers(seen);
  for (const Jit& jit : replay.jits()) {
    const size_t before = contents.cache_entries.size();
    // Inductor's probes of the CPU are compiled for it too, but harm no other.
    bool needs_this_cpu = jit.settings == nullptr && seen.native_jits.contains(jit.label());
    for (Finding& finding : findings) {
      if (finding.jit != &jit) continue;
      const std::string what = finding.entry.kind + ' ' + finding.entry.kernel;
      std::erase_if(work,
                    [&](auto& each) { return each.jit == jit.label() && each.reason.empty(); });
      if (!finding.unusable.empty()) {
        // The name may be the secret.
        shortfalls.not_kept(
            jit.label(),
            SecretFinder(current_environment()).find_in(what).empty() ? what : finding.entry.kind,
            finding.unusable);
        continue;
      }
      if (!finding.bound.empty()) shortfalls.bound(jit.label(), what, finding.bound);
      needs_this_cpu |= finding.needs_this_cpu;
      contents.cache_entries.emplace_back(std::move(finding.entry)).part = contents.parts.size();
    }
    if (contents.cache_entries.size() == before) continue;
    Part& part = contents.parts.emplace_back(part_for(jit, needs_this_cpu, installation));
    part.answers = answers_of(jit, replay.fit());
    for (const Answer& answer : answers) {
      const auto is_it = [&](const Answer& known) {
        return known.program == answer.program && known.argument == answer.argument;
      };
      // A command that asked no compiler anything needs none on another machine.
      if ((!jit.is_folder() || !seen.queries.empty()) && std::ranges::none_of(part.answers, is_it))
        part.answers.push_back(answer);
    }
  }
  for (const Work& each : work) {
    shortfalls.not_kept(each.jit, each.kind + ' ' + each.name,
                        each.reason.empty() ? "it left nothing in the cache" : each.reason);
  }
  shortfalls.print();
  return contents;
}

void add_base(Contents base, Installation& installation, Contents& contents) {
  PathSet replaced;
  for (const CacheEntry& entry : contents.cache_entries) {
    for (const RecordedFile& file : entry.files)
      replaced.insert(label_of(contents.parts[entry.part]) + '/' + file.path);
  }
  std::vector<bool> fits;
  fits.reserve(base.parts.size());
  for (const Part& part : base.parts) fits.push_back(misfit(part, installation).empty());
  std::erase_if(base.cache_entries, [&](const CacheEntry& entry) {
    return fits[entry.part] && std::ranges::any_of(entry.files, [&](const RecordedFile& file) {
             return replaced.clashes(label_of(base.parts[entry.part]) + '/' + file.path);
           });
  });
  const uint32_t first_module = contents.modules.size();
  join_recorded(base, first_module, contents);
  for (Entry& entry : base.entries) entry.blob += first_module;
  contents.entries = std::move(base.entries);
  std::ranges::move(base.modules, std::back_inserter(contents.modules));
  expect_within_limits(contents);
}

}  // namespace cubinet
