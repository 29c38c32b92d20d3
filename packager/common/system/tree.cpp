#include "common/system/tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "common/system/failure.hpp"

namespace cubinet {
namespace {

// std::filesystem would resolve each path from the root again, which takes three times as long.
void list(int descriptor, const std::string& prefix, Tree& tree) {
  if (descriptor < 0) return;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(fdopendir(descriptor), closedir);
  if (!folder) return;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string name = entry->d_name;
    struct stat status {};
    if (name == "." || name == ".." ||
        fstatat(descriptor, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    tree[prefix + name] = status;
    if (!S_ISDIR(status.st_mode)) continue;
    list(openat(descriptor, name.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
         prefix + name + '/', tree);
  }
}

}  // namespace

Tree list_tree(const fs::path& folder) {
  Tree tree;
  list(open(folder.c_str(), O_DIRECTORY | O_CLOEXEC), "", tree);
  return tree;
}

void remove_tree(const fs::path& path, std::error_code& error) {
  if (fs::is_directory(fs::symlink_status(path, error))) {
    chmod(path.c_str(), S_IRWXU);
    for (const auto& entry : fs::directory_iterator(path, error)) remove_tree(entry.path(), error);
  }
  fs::remove(path, error);
}

void remove_tree(const fs::path& path) {
  std::error_code error;
  remove_tree(path, error);
  if (error) stop("cannot remove {}: {}", path.string(), error.message());
}

std::string status_text(const struct stat& status) {
  return fmt::format("{} {} {}.{}\n", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

std::string status_text(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status_text(status) : "absent\n";
}

}  // namespace cubinet
