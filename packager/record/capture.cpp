#include "record/capture.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/archive/layout.hpp"
#include "common/archive/recording.hpp"
#include "common/system/byte_progress.hpp"
#include "common/system/jobs.hpp"
#include "common/system/process.hpp"
#include "record/limits.hpp"
#include "record/placeholders.hpp"
#include "record/requirements.hpp"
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
  std::string fault;  // why it cannot be packed, if so
  fs::file_time_type time;
};

void read_source(Source& source, const fs::path& root, const SecretFinder& secrets,
                 const std::shared_ptr<Spool>& spool, bool may_change) {
  source.time = fs::last_write_time(source.path);
  std::string bytes = read_file(source.path, RecordingLimits::kFileBytes);
  source.file->executable =
      (fs::status(source.path).permissions() & fs::perms::owner_exec) != fs::perms::none;
  source.file->has_paths = contains(bytes, root.native());
  if (source.file->has_paths) replace_all(bytes, root.native(), root_placeholder());
  std::string secret = secrets.find_in(bytes);
  if (secret.empty()) secret = secrets.find_in(source.file->path);
  if (!secret.empty()) source.fault = "it holds the value of " + secret;
  for (uint64_t at = 0; at < bytes.size(); at += kRecordedBlockBytes) {
    const std::string_view stretch = std::string_view(bytes).substr(at, kRecordedBlockBytes);
    Module& module = source.modules.emplace_back(Module{"", stretch.size(), digest_of(stretch)});
    if (source.file->has_paths || may_change) {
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
                                 const CaptureOptions& options) {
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
      std::error_code gone;
      const uint64_t size = fs::file_size(sources.back().path, gone);
      if (gone) continue;
      limits.count(file.path, size);
      largest = std::max(largest, size);
    }
  }
  const SecretFinder secrets(current_environment());
  const auto spool = std::make_shared<Spool>();
  ByteProgress progress("reading the caches", limits.bytes());
  parallel_for(sources.size(), packing_jobs(options.jobs, largest), [&](size_t i) {
    throw_if_interrupted();
    try {
      read_source(sources[i], root, secrets, spool, options.is_running);
    } catch (const std::runtime_error&) {
      if (!options.is_running) throw;
      sources[i].fault = "it cannot be read, or the command has removed it";
    }
    for (const Module& module : sources[i].modules) progress.add(module.size);
  });
  for (const Source& source : sources) {
    if (!source.fault.empty()) source.finding->unusable = source.fault;
  }
  std::erase_if(sources, [](const Source& source) { return !source.finding->unusable.empty(); });
  return sources;
}

// Files of equal times get equal ranks, since a build tool tells "older" from "no newer".
void rank_times(std::vector<Source>& sources) {
  std::map<const Jit*, std::map<fs::file_time_type, std::vector<RecordedFile*>>> times;
  for (Source& source : sources) times[source.finding->jit][source.time].push_back(source.file);
  for (const auto& [jit, ranks] : times) {
    for (uint32_t order = 0; const auto& [time, files] : ranks) {
      ++order;
      for (RecordedFile* file : files) file->order = order;
    }
  }
}

// The command was given a base's answers, so its new entries were keyed by those.
std::vector<Answer> answers_of(const Jit& jit, const Fit& bases, const std::vector<Answer>& own) {
  std::vector<Answer> answers;
  for (const FittingPart& base : bases.parts) {
    if (label_of(*base.part) == jit.label()) add_new_answers(base.part->answers, answers);
  }
  add_new_answers(own, answers);
  return answers;
}

// Adds a JIT's findings, as one part for the GPU's model and one for its compute capability.
void add_parts(const Jit& jit, const std::vector<Finding*>& findings, Part part, bool to_this_cpu,
               Installation& installation, Contents& contents) {
  if (!is_installed(jit, installation)) {
    warn(fmt::format(
        "{} compiled something, but {} has no {}, so a change of its version will not be "
        "noticed. Name the command's Python with --python.",
        jit.name, installation.interpreter().value_or("this machine").string(),
        jit.requirements[0]));
  }
  for (Finding* finding : findings) to_this_cpu |= finding->needs_this_cpu;
  for (Finding* finding : findings) {
    const Binding binding{depends_on_gpu_model(jit, finding->entry), to_this_cpu};
    part.requirements = requirements_for(jit, binding, installation);
    finding->entry.part = std::ranges::find(contents.parts, part) - contents.parts.begin();
    if (finding->entry.part == contents.parts.size()) contents.parts.push_back(part);
    contents.cache_entries.push_back(std::move(finding->entry));
  }
}

}  // namespace

Contents capture(Replay& replay, std::vector<Finding> findings, std::vector<Work> work,
                 const CaptureOptions& options) {
  Shortfalls shortfalls;
  const Observations& seen = replay.events().observations();
  Installation& installation = replay.installation();
  if (seen.python) installation.use_python(seen.python->first, seen.python->second);
  for (const auto& [jit, reason] : seen.bound) shortfalls.bound(jit, "module", reason);

  std::vector<Source> sources = read_sources(findings, replay.folder().root(), options);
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
    std::vector<Finding*> usable;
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
      usable.push_back(&finding);
    }
    if (usable.empty()) continue;
    // A command that asked no compiler anything needs none on another machine.
    const bool asks = !jit.is_folder() || !seen.queries.empty();
    const Part part{jit.name,
                    jit.variable,
                    {},
                    answers_of(jit, replay.fit(), asks ? answers : std::vector<Answer>())};
    // Inductor's probes of the CPU are compiled for it too, but harm no other.
    const bool is_native = jit.settings == nullptr && seen.native_jits.contains(jit.label());
    add_parts(jit, usable, part, is_native, installation, contents);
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
  RecordingJoiner(contents).add(base, first_module);
  for (Entry& entry : base.entries) entry.blob += first_module;
  contents.entries = std::move(base.entries);
  std::ranges::move(base.modules, std::back_inserter(contents.modules));
  expect_within_limits(contents);
}

}  // namespace cubinet
