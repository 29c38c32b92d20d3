#include "record/replay.hpp"

#include <algorithm>

#include "common/system/failure.hpp"
#include "record/fleet/checkpoint.hpp"
#include "record/fleet/sources.hpp"
#include "record/tools.hpp"

namespace cubinet {
namespace {

// A cache that a recording holds as a folder stays one, even if cubinet knows its JIT by now.
std::vector<Jit> jits_for(const ReplayOptions& options, const Fit& fit) {
  std::vector<Jit> jits = known_jits();
  std::set<std::string> folders = fit.folders;
  for (const std::string& name : options.folders) {
    if (std::ranges::count(jits, name, &Jit::variable) == 0) folders.insert(name);
  }
  for (const std::string& name : folders) jits.push_back(folder_jit(name));
  return jits;
}

// Runs that trust different keys share nothing, since one may hold what the other would refuse.
CacheFolder folder_for(const ReplayOptions& options, const fs::path& home, const Fit& fit,
                       Installation& installation) {
  if (options.mode != ReplayMode::shared) {
    return CacheFolder(
        CacheFolder::unique_path(home, options.mode == ReplayMode::strict ? "strict" : "record"));
  }
  Hasher dependencies;
  dependencies.add(installation.digest());
  for (const std::string& name : fit.distributions)
    dependencies.add(name).add(installation.state(name).version);
  for (const std::string& demand : options.trust.demands()) dependencies.add(demand);
  if (!options.learns_into)
    return CacheFolder(home / ("shared-" + to_hex(dependencies.finish()).substr(0, 12)));
  // A run must send all that it needs, and no file of another command, whose secrets it cannot
  // know.
  dependencies.add(*options.learns_into);
  return {home / ("learn-" + to_hex(dependencies.finish()).substr(0, 10)),
          CacheFolder::Exclusive()};
}

std::vector<std::string> policy_of(const ReplayOptions& options) {
  std::vector<std::string> policy = options.trust.demands();
  if (options.mode == ReplayMode::strict) policy.emplace_back("strict");
  if (options.mode == ReplayMode::record)
    policy.emplace_back(options.archives.empty() ? "record-anew" : "record");
  return policy;
}

}  // namespace

bool is_inherited(const ReplayOptions& options) {
  const auto outer = inherited_policy();
  if (!outer) return false;
  const auto ensures = [&](const std::string& word) {
    return std::ranges::count(*outer, word) > 0;
  };
  if (ensures("record-anew")) return true;
  const bool is_trusted = std::ranges::all_of(options.trust.demands(), ensures);
  if (ensures("record") && !is_trusted)
    stop("the base of this recording was not checked for that key. Name it in CUBINET_TRUST.");
  return ensures("record") || std::ranges::all_of(policy_of(options), ensures);
}

Replay::Replay(const ReplayOptions& options)
    : home_(recordings_home(options.cache_dir)),
      store_(home_.parent_path()),
      installation_(options.interpreter, known_packages(), store_),
      fit_(fit_sources(options.archives, {home_, options.trust, options.timeout},
                       options.allows_absent, installation_)),
      jits_(jits_for(options, fit_)),
      folder_(folder_for(options, home_, fit_, installation_)),
      is_kept_(options.mode == ReplayMode::shared) {
  try {
    prepare(options);
  } catch (...) {
    if (!is_kept_) folder_.remove();
    throw;
  }
}

Replay::~Replay() {
  if (!is_kept_) folder_.remove();
}

void Replay::fill() {
  while (true) {
    try {
      has_grown_ = supply_.emplace(jits_, fit_, folder_, installation_).fill() && is_kept_;
      return;
    } catch (const DamagedRecording& damage) {
      fit_.skipped.push_back(
          {damage.archive->label(), {}, damage.what() + std::string(". Copy it again")});
      std::erase_if(fit_.parts,
                    [&](const FittingPart& part) { return part.archive.get() == damage.archive; });
    }
  }
}

void Replay::prepare(const ReplayOptions& options) {
  const fs::path& root = folder_.root();
  const bool is_shared = options.mode == ReplayMode::shared && !options.learns_into;
  if (options.learns_into) roll_back(folder_);
  fill();
  events_.emplace(folder_.path(), root, policy_of(options));
  environment_ = {{"CUBINET_CACHES", root}, {kEventsVariable, events_->path()}};
  // A JIT with no part gets a cache too, so that what it compiles is seen.
  for (const Jit& jit : jits_) {
    const fs::path cache = root / jit.label();
    if (mkdir(cache.c_str(), 0700) != 0 && errno != EEXIST) io_failure("create", cache);
    environment_[jit.variable] = cache;
    if (jit.configure != nullptr) jit.configure(environment_, installation_);
  }
  install_tools(root, jits_, fit_,
                {!is_shared, options.mode == ReplayMode::record, options.explains}, installation_,
                environment_);
  scanner_.emplace(jits_, root, *supply_, is_shared, installation_);
}

}  // namespace cubinet
