// `cubinet verify`: checks every byte of archives.
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "select/selection.hpp"

namespace cubinet {
namespace {

struct VerifyOptions {
  std::vector<std::string> archives;
  std::string lock;
  std::vector<std::string> trust;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archives", archives, "The archives").required();
    list.add("--lock", lock, "Check that this lock accepts all of each");
    add_trust(list, trust);
  }
};

std::vector<std::string> faults_of(const Archive& archive, const Trust& trust,
                                   const std::optional<Lock>& lock) {
  if (const auto objection = trust.objection(archive)) return {*objection + ". " + kTrustFix};
  std::vector<std::string> faults = archive.verify();
  if (!faults.empty() || !lock) return faults;
  constexpr const char* kFix = "Give the lock that was written with the archive.";
  if (archive.set().name != lock->name) {
    return {fmt::format("holds set '{}', but the lock is for '{}'. {}", archive.set().name,
                        lock->name, kFix)};
  }
  for (const Entry* entry : archive.entries()) {
    if (!is_stale(*entry, *lock)) continue;
    return {fmt::format("{} is stale: it was built from other sources than the lock. {}",
                        entry->variant.label(), kFix)};
  }
  return {};
}

int verify(const VerifyOptions& options) {
  std::optional<Lock> lock;
  if (!options.lock.empty()) lock = read_lock(options.lock);
  Trust trust = Trust::of_environment();
  trust.demand(read_public_keys(options.trust), "--trust");
  if (lock) trust.demand(lock->trusted, "the lock");
  Json faults = Json::array();
  for (const std::string& path : options.archives) {
    std::vector<std::string> found;
    try {
      found = faults_of(Archive(Storage::file(path)), trust, lock);
    } catch (const Error& error) {
      found = {error.what()};
    }
    for (const std::string& fault : found) {
      faults.push_back({{"archive", path}, {"fault", fault}});
      print_text(stderr, "cubinet: {}: {}\n", path, fault);
    }
    if (found.empty() && !options.json) print_text(stdout, "{}: ok\n", path);
  }
  if (options.json) print_json({{"ok", faults.empty()}, {"faults", faults}});
  return faults.empty() ? 0 : 1;
}

}  // namespace

Verb verify_verb() { return make_verb("verify", "Check every byte of archives", verify); }

}  // namespace cubinet
