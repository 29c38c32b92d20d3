#include "record/scan.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace cubinet {
namespace {

// A JIT writes an entry's files within moments of each other.
constexpr time_t kSettlingSeconds = 2;

// `path` starts with the JIT's label. The last of every JIT's rules matches all.
const Rule& rule_for(const Jit& jit, const std::string& path) {
  return *std::ranges::find_if(jit.rules, [&](const Rule& each) {
    return fnmatch(each.pattern.c_str(), &path[jit.label().size()], 0) == 0;
  });
}

std::vector<std::string> companions(const Jit& jit, const Rule& rule, const std::string& path,
                                    const Tree& tree) {
  if (rule.companions.empty()) return {};
  std::string folder = path;
  for (int level = 0; level < rule.depth; ++level) folder.resize(folder.rfind('/'));
  folder += '/';
  std::vector<std::string> found;
  for (auto file = tree.lower_bound(folder); file != tree.end() && file->first.starts_with(folder);
       ++file) {
    const bool matches = std::ranges::any_of(rule.companions, [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), &file->first[folder.size()], FNM_PATHNAME) == 0;
    });
    if (matches && S_ISREG(file->second.st_mode) && file->first != path &&
        rule_for(jit, file->first).kind != kLocal)
      found.push_back(file->first);
  }
  return found;
}

}  // namespace

Scanner::Scanner(const std::vector<Jit>& jits, const fs::path& root, const Supply& supply,
                 bool is_shared, Installation& installation)
    : jits_(jits),
      root_(root),
      supply_(supply),
      is_shared_(is_shared),
      installation_(installation),
      known_(list_tree(root)) {}

bool Scanner::is_written(const std::string& path, const struct stat& status) {
  if (S_ISDIR(status.st_mode) || (is_shared_ && has_supplied_time(status))) return false;
  const auto known = known_.find(path);
  if (known == known_.end()) return true;
  struct stat& before = known->second;
  if (status_text(before) == status_text(status)) return false;
  const auto supplied = supply_.files().find(path);
  if (supplied == supply_.files().end() || !S_ISREG(status.st_mode))
    return before.st_ino != status.st_ino || before.st_size != status.st_size;
  if (try_read_file(root_ / path) != supply_.content(supplied->second)) return true;
  // A JIT may touch an entry that it uses. torch.compile also unpacks graphs and tuning results
  // from the bundles that it loads. A kernel that is replaced by its like was compiled again.
  const std::string& kind = supplied->second.entry->kind;
  if (before.st_ino != status.st_ino && kind != "graph" && kind != "tuning") return true;
  before = status;
  return false;
}

std::vector<Finding> Scanner::next(bool has_ended) {
  const Tree tree = list_tree(root_);
  std::set<std::string> written;
  for (const auto& [path, status] : tree) {
    if (!is_written(path, status)) continue;
    written.insert(path);
    const auto supplied = supply_.files().find(path);
    if (supplied != supply_.files().end() && tree.contains(supplied->second.first))
      written.insert(supplied->second.first);
  }

  // Entries of several files come first, so that their files do not become entries of their own.
  std::vector<Finding> findings;
  std::set<std::string> claimed;
  for (const bool has_companions : {true, false}) {
    for (const std::string& path : written) {
      const size_t slash = path.find('/');
      const auto jit = std::ranges::find(jits_, path.substr(0, slash), &Jit::label);
      if (slash == std::string::npos || jit == jits_.end() || claimed.contains(path)) continue;
      const Rule& rule = rule_for(*jit, path);
      if (rule.kind == kLocal || rule.companions.empty() == has_companions) continue;

      std::vector<std::string> paths = companions(*jit, rule, path, tree);
      std::erase_if(paths, [&](const std::string& each) { return claimed.contains(each); });
      paths.insert(paths.begin(), path);
      claimed.insert(paths.begin(), paths.end());
      if (!has_ended && tree.at(path).st_ctime + kSettlingSeconds > time(nullptr)) continue;
      Finding finding{&*jit, root_ / path, {.kind = rule.kind}};
      for (const std::string& each : paths) finding.entry.files.push_back({each.substr(slash + 1)});
      if (rule.describe != nullptr && !rule.describe(finding, installation_)) continue;
      if (finding.entry.kernel.empty()) finding.entry.kernel = "(unnamed)";
      for (const std::string& each : paths) known_[each] = tree.at(each);
      findings.push_back(std::move(finding));
    }
  }
  return findings;
}

}  // namespace cubinet
