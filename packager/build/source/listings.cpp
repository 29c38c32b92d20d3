#include "build/source/listings.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/system/tree.hpp"

namespace cubinet {
namespace {

// Listing more takes about as long as running the preprocessor.
constexpr size_t kMaxNames = 200'000;

int64_t last_change(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? change_time(status) : 0;
}

// Archives and compilers' working folders come and go beside sources, and hold no headers.
bool is_listed(std::string_view name) {
  return !name.starts_with('.') && !name.ends_with(".cubinet") &&
         !name.starts_with("cubinet-scratch-");
}

}  // namespace

Listings::SizeAndTime Listings::size_and_time(const fs::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {status.st_size, status.st_mtime};
}

Listings::Listings(const std::vector<fs::path>& ignored) {
  for (const fs::path& path : ignored) {
    std::error_code error;
    ignored_.insert(fs::weakly_canonical(fs::absolute(path, error), error));
  }
}

Listings::Folder& Listings::folder(const std::string& path) {
  const auto [slot, added] = folders_.try_emplace(path);
  Folder& folder = slot->second;
  if (!added) return folder;
  folder.path = path;
  folder.changed = last_change(path);
  std::error_code error;
  for (fs::directory_iterator at(path, error), end; !error && at != end; at.increment(error)) {
    std::string name = at->path().filename();
    if (!is_listed(name) || ignored_.contains(at->path())) continue;
    std::error_code dangling;
    const bool link = at->is_symlink(dangling);
    if (at->is_directory(dangling)) {
      folder.children[name] = link ? fs::canonical(*at, dangling) : at->path();
    } else if (!link || at->exists(dangling)) {
      folder.files.push_back(std::move(name));
    }
  }
  // A folder that cannot be entered hides its files from the compiler as well.
  folder.complete = !error || access(path.c_str(), X_OK) != 0;
  std::ranges::sort(folder.files);
  std::string names;
  for (const std::string& name : folder.files) (names += name) += '/';
  folder.files_digest = digest_of(names);
  return folder;
}

const Listings::Tree& Listings::tree(const fs::path& root) {
  const auto [slot, added] = trees_.try_emplace(root);
  Tree& tree = slot->second;
  if (!added) return tree;
  Hasher hasher;
  std::error_code missing;
  const std::string real = fs::canonical(root, missing);
  if (!missing) tree.folders.emplace_back("", &folder(real));
  std::map<std::string, std::string> first_names{{real, ""}};
  size_t names = 0;
  for (size_t i = 0; i < tree.folders.size(); ++i) {
    const auto [prefix, listed] = tree.folders[i];
    names += listed->files.size() + listed->children.size();
    if (!listed->complete || names > kMaxNames) return tree;
    if (!listed->files.empty()) hasher.add(prefix).add(listed->files_digest);
    for (const auto& [name, path] : listed->children) {
      // Links may form a cycle, so a folder that is met again stands for its first name.
      const auto [first, fresh] = first_names.try_emplace(path, prefix + name + '/');
      if (fresh) {
        tree.folders.emplace_back(first->second, &folder(path));
      } else {
        hasher.add(prefix + name).add(first->second);
      }
    }
  }
  tree.digest = hasher.finish();
  return tree;
}

std::optional<Digest> Listings::digest(const fs::path& root) {
  const std::lock_guard lock(mutex_);
  return tree(root).digest;
}

std::string Listings::real_path(const fs::path& root) {
  const std::lock_guard lock(mutex_);
  const Tree& listed = tree(root);
  return listed.folders.empty() ? "" : listed.folders[0].second->path;
}

bool Listings::unchanged_since(const fs::path& root, int64_t time) {
  std::unique_lock lock(mutex_);
  const Tree& listed = tree(root);
  lock.unlock();
  std::error_code missing;
  const fs::path real = fs::canonical(root, missing);
  if (listed.folders.empty()) return real.empty();
  return real == listed.folders[0].second->path &&
         std::ranges::all_of(listed.folders, [&](const auto& named) {
           const Folder& folder = *named.second;
           return folder.changed < time && folder.changed == last_change(folder.path);
         });
}

std::vector<std::string> Listings::files_matching(const fs::path& root,
                                                  const std::set<SizeAndTime>& wanted) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> found;
  for (const auto& [prefix, folder] : tree(root).folders) {
    for (size_t i = 0; i < folder->files.size(); ++i) {
      if (i == folder->sizes_and_times.size())
        folder->sizes_and_times.push_back(size_and_time(folder->path + '/' + folder->files[i]));
      if (wanted.contains(folder->sizes_and_times[i])) found.push_back(prefix + folder->files[i]);
    }
  }
  return found;
}

}  // namespace cubinet
