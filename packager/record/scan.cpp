#include "record/scan.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace cubinet {
namespace {

const Rule* rule_for(const Jit& jit, const std::string& path) {
  const auto rule = std::ranges::find_if(jit.rules, [&](const Rule& each) {
    return fnmatch(each.pattern.c_str(), path.c_str(), 0) == 0;
  });
  return rule == jit.rules.end() || rule->kind.empty() ? nullptr : &*rule;
}

std::vector<std::string> companions(const Rule& rule, const std::string& path, const Tree& tree) {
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
    if (matches && S_ISREG(file->second.st_mode) && file->first != path)
      found.push_back(file->first);
  }
  return found;
}

}  // namespace

std::vector<Finding> find_entries(const std::vector<Jit>& jits, const fs::path& root,
                                  const Tree& tree, const std::set<std::string>& written,
                                  Installation& installation) {
  std::vector<Finding> findings;
  std::set<std::string> claimed;
  for (const std::string& path : written) {
    const size_t slash = path.find('/');
    const auto jit = std::ranges::find(jits, path.substr(0, slash), &Jit::label);
    if (slash == std::string::npos || jit == jits.end() || claimed.contains(path)) continue;
    const Rule* rule = rule_for(*jit, path.substr(slash));
    if (rule == nullptr) continue;
    CacheEntry entry{.kind = rule->kind, .files = {{path.substr(slash + 1)}}};
    for (const std::string& companion : companions(*rule, path, tree)) {
      entry.files.push_back({companion.substr(slash + 1)});
      claimed.insert(companion);
    }
    if (rule->describe != nullptr && !rule->describe(root / path, entry, installation)) continue;
    if (entry.kernel.empty()) entry.kernel = "(unnamed)";
    findings.push_back({&*jit, std::move(entry)});
  }
  return findings;
}

}  // namespace cubinet
