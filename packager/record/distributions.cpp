#include "record/distributions.hpp"

#include <algorithm>

#include "common/system/jobs.hpp"
#include "common/system/resources.hpp"
#include "common/system/text.hpp"
#include "common/system/tree.hpp"

namespace cubinet {
namespace {

// Each NAME-VERSION.dist-info folder, by its requirement's name. The first on the path wins.
std::map<std::string, fs::path> metadata_folders(const Python& python) {
  std::map<std::string, fs::path> folders;
  for (const fs::path& site : python.search_path) {
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(site, unreadable)) {
      if (entry.path().extension() != ".dist-info") continue;
      std::string name = entry.path().stem();
      name = name.substr(0, name.find('-'));
      // Installers differ in how they spell a name.
      for (char& c : name) c = c == '.' ? '_' : static_cast<char>(std::tolower(c));
      folders.try_emplace(std::string(kDistribution) + name, entry.path());
    }
  }
  return folders;
}

bool reads(const fs::path& metadata, const std::string& variable) {
  const auto is_reader = [&](const std::string& line) {
    const size_t end = line.find(".py,");
    if (end == std::string::npos) return false;
    const std::string code =
        try_read_file(metadata.parent_path() / (line.substr(0, end) + ".py")).value_or("");
    return contains(code, variable) &&
           (contains(code, '"' + variable + '"') || contains(code, '\'' + variable + '\'')) &&
           (contains(code, "environ") || contains(code, "getenv"));
  };
  return std::ranges::any_of(split(try_read_file(metadata / "RECORD").value_or(""), "\n"),
                             is_reader);
}

}  // namespace

std::vector<std::string> readers_of(const std::string& variable, const Python& python,
                                    const Store& store) {
  const auto by_name = metadata_folders(python);
  const std::vector<std::pair<std::string, fs::path>> all(by_name.begin(), by_name.end());
  Hasher hasher;
  hasher.add("readers").add(variable);
  for (const auto& [name, folder] : all)
    hasher.add(folder.native()).add(status_text(folder / "RECORD"));
  const Digest key = hasher.finish();
  std::optional<std::string> names = store.get(key);
  if (!names) {
    std::vector<char> found(all.size());
    parallel_for(all.size(), available_cores(),
                 [&](size_t i) { found[i] = reads(all[i].second, variable) ? 1 : 0; });
    names.emplace();
    for (size_t i = 0; i < all.size(); ++i) {
      if (found[i] != 0) *names += all[i].first + '\n';
    }
    store.put(key, *names);
  }
  return split(*names, "\n");
}

std::string distribution_version(const std::string& requirement, const Python& python) {
  const auto folders = metadata_folders(python);
  const auto found = folders.find(requirement);
  if (found == folders.end()) return "";
  const std::string stem = found->second.stem();
  return stem.substr(stem.find('-') + 1);
}

}  // namespace cubinet
