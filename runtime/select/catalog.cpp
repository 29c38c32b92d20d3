#include "select/catalog.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "format/error.hpp"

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
  const auto add = [&](const std::string& label, const auto& storage) {
    try {
      archives.push_back(std::make_unique<Archive>(storage()));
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
  std::erase_if(archives, [&](const auto& archive) {
    if (archive->set().name == name) return false;
    unusable.push_back(
        {archive->label(), concat("holds set '", archive->set().name, "', not '", name, "'")});
    return true;
  });
}

std::vector<std::string> environment_path() {
  const char* value = secure_getenv("CUBINET_PATH");
  std::istringstream parts(value == nullptr ? "" : value);
  std::vector<std::string> paths;
  for (std::string part; std::getline(parts, part, ':');) {
    if (!part.empty()) paths.push_back(part);
  }
  return paths;
}

}  // namespace cubinet
