#include "select/catalog.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "format/error.hpp"
#include "format/text.hpp"

namespace cubinet {

namespace fs = std::filesystem;

std::vector<std::string> archives_at(const std::string& path) {
  std::error_code not_a_folder;
  const fs::directory_iterator folder(path, not_a_folder);
  if (not_a_folder) return {path};
  std::vector<std::string> files;
  for (const auto& file : folder) {
    if (file.path().extension() == ".cubinet") files.push_back(file.path());
  }
  std::ranges::sort(files);
  return files;
}

void Catalog::open(std::span<const std::string> overrides, std::span<const std::string> paths,
                   std::span<const std::string_view> images) {
  Trust demands = trust;
  if (lock) demands.demand(lock->trusted, "the lock");
  std::vector<std::pair<size_t, std::string>> claims;  // of untrusted archives: which set they hold
  const auto add = [&](const std::string& label, const auto& storage) {
    try {
      auto archive = std::make_unique<Archive>(storage());
      if (auto objection = demands.objection(*archive)) {
        claims.emplace_back(unusable.size(), archive->set().name);
        unusable.push_back({label, std::move(*objection)});
      } else {
        archives.push_back(std::move(archive));
      }
    } catch (const Error& error) {
      std::error_code ignored;
      const bool missing = error.status() == CUBINET_IO && !fs::exists(label, ignored);
      unusable.push_back({label, error.what(), !missing});
    }
  };
  const auto add_paths = [&](std::span<const std::string> list) {
    for (const std::string& path : list) {
      const auto files = archives_at(path);
      if (files.empty()) unusable.push_back({path, "holds no *.cubinet file"});
      for (const std::string& file : files) add(file, [&] { return Storage::file(file); });
    }
  };
  add_paths(overrides);
  const size_t own = archives.size();
  add_paths(paths);
  for (size_t i = 0; i < images.size(); ++i) {
    const std::string label = concat("<image ", i, '>');
    add(label, [&] { return Storage::memory(images[i], label); });
  }

  if (lock && !name.empty() && name != lock->name) {
    fail(CUBINET_INVALID_ARGUMENT, "the lock is for set '", lock->name, "', not '", name,
         "'; leave the name out, or use that set's lock");
  }
  if (lock) name = lock->name;
  if (name.empty() && !archives.empty()) {
    name = archives[own < archives.size() ? own : 0]->set().name;
  }
  // Other programs' archives may share the search path, and are no cause for a warning.
  for (const auto& [index, set] : claims) unusable[index].untrusted = name.empty() || set == name;
  std::erase_if(archives, [&](const auto& archive) {
    if (archive->set().name == name) return false;
    unusable.push_back(
        {archive->label(), concat("holds set '", archive->set().name, "', not '", name, "'")});
    return true;
  });
}

std::vector<std::string> environment_path() { return paths_in(secure_getenv("CUBINET_PATH")); }

}  // namespace cubinet
