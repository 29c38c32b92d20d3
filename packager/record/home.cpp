#include "record/home.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "common/cache/store.hpp"
#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "common/system/tree.hpp"
#include "record/placeholders.hpp"

namespace cubinet {
namespace {

constexpr const char* kHome = "recordings";
// Its presence also shows that cubinet made the folder.
constexpr const char* kLock = "cubinet-caches.lock";
// What "/shared-<dependencies>/_" needs. No other name is longer.
constexpr size_t kLongestHome = kRootLength - 24;

// Many systems give each user a group of their own, and let it write.
bool is_own_group(gid_t id) {
  const passwd* user = getpwuid(geteuid());
  const group* owner = getgrgid(id);
  return id != 0 && user != nullptr && owner != nullptr && owner->gr_mem[0] == nullptr &&
         std::strcmp(user->pw_name, owner->gr_name) == 0;
}

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// In a user namespace, the folders of the host's root seem to belong to whoever owns "/".
bool is_root(uid_t id) {
  struct stat top {};
  return id == 0 || (stat("/", &top) == 0 && id == top.st_uid);
}

// In a sticky folder, such as /tmp, others can add files but not replace ours.
bool is_safe_parent(const struct stat& status) {
  const bool shared = (status.st_mode & S_IWOTH) != 0 ||
                      ((status.st_mode & S_IWGRP) != 0 && !is_own_group(status.st_gid));
  return (status.st_uid == geteuid() || is_root(status.st_uid)) &&
         (!shared || (status.st_mode & S_ISVTX) != 0);
}

// Each folder is checked before anything is made in it.
fs::path prepare_home(const fs::path& cache) {
  fs::path home = fs::weakly_canonical(fs::absolute(cache)) / kHome;
  // DeepGEMM hands its cache's path to a shell unquoted, and nvcc splits arguments at commas.
  if (!is_shell_safe(home.native()) || home.native().find_first_of(",:") != std::string::npos) {
    stop("its path has characters that compilers misread");
  }
  if (home.native().size() > kLongestHome) stop("its path is too long");
  fs::path walked;
  for (const fs::path& step : home) {
    walked /= step;
    struct stat status {};
    if (lstat(walked.c_str(), &status) != 0 &&
        ((mkdir(walked.c_str(), 0700) != 0 && errno != EEXIST) ||
         lstat(walked.c_str(), &status) != 0)) {
      io_failure("create", walked);
    }
    if (!S_ISDIR(status.st_mode)) stop("{} is not a folder", walked.string());
    if (variable("CUBINET_CACHE_IS_PRIVATE") == "1") continue;
    if (walked == home ? !is_private(status) : !is_safe_parent(status)) {
      stop(
          "another user could change {}. If no other user can reach it, as in a pod, set "
          "CUBINET_CACHE_IS_PRIVATE=1",
          walked.string());
    }
  }
  struct statvfs mount {};
  if (access(home.c_str(), W_OK) != 0 || statvfs(home.c_str(), &mount) != 0)
    io_failure("write in", home);
  if ((mount.f_flag & ST_NOEXEC) != 0) stop("its file system does not let libraries run");
  const Descriptor folder(open(home.c_str(), O_DIRECTORY | O_CLOEXEC));
  if (flock(folder.get(), LOCK_SH) != 0) io_failure("lock", home);
  return home;
}

fs::path root_in(const fs::path& folder) {
  const size_t length = std::min(folder.native().size(), kRootLength - 2);
  return folder / std::string(kRootLength - length - 1, '_');
}

uint64_t size_of_tree(const fs::path& folder) {
  uint64_t size = 0;
  for (const auto& [path, status] : list_tree(folder)) {
    if (S_ISREG(status.st_mode)) size += status.st_size;
  }
  return size;
}

// The lock goes last, so that a folder that is half removed is still known as cubinet's.
bool remove_caches(const fs::path& folder) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename() != kLock) remove_tree(entry.path(), error);
    if (error) return false;
  }
  unlink((folder / kLock).c_str());
  rmdir(folder.c_str());
  return !error;
}

}  // namespace

fs::path recordings_home(const std::string& cache_dir) {
  std::vector<fs::path> places;
  const bool chosen = !cache_dir.empty() || !variable("CUBINET_CACHE_DIR").empty();
  const bool has_home = !variable("XDG_CACHE_HOME").empty() || fs::is_directory(variable("HOME"));
  if (chosen || has_home) places.push_back(cache_folder(cache_dir));
  const std::string spare = fmt::format("cubinet-{}", geteuid());
  places.push_back(temporary_root() / spare);
  if (temporary_root() != "/tmp") places.push_back(fs::path("/tmp") / spare);
  for (const fs::path& place : places) {
    try {
      return prepare_home(place);
    } catch (const std::runtime_error& error) {
      warn(fmt::format("recordings are not unpacked in {}: {}", place.string(), error.what()));
    }
  }
  stop(
      "no folder is fit to unpack recordings in. Set CUBINET_CACHE_DIR to one that only you can "
      "write.");
}

CacheFolder::CacheFolder(fs::path path) { claim(std::move(path), LOCK_SH); }

CacheFolder::CacheFolder(const fs::path& path, Exclusive) {
  for (int number = 0; !claim(fmt::format("{}-{}", path.native(), number), LOCK_EX | LOCK_NB);)
    ++number;
}

// Returns false if the lock is taken, and `operation` does not wait.
bool CacheFolder::claim(fs::path path, int operation) {
  path_ = std::move(path);
  root_ = root_in(path_);
  const fs::path lock = path_ / kLock;
  while (true) {
    if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) io_failure("create", path_);
    struct stat status {};
    if (lstat(path_.c_str(), &status) != 0) continue;
    if (!S_ISDIR(status.st_mode) || !is_private(status)) {
      remove_tree(path_);
      continue;
    }
    lock_.reset(open(lock.c_str(), O_CREAT | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!lock_ && errno == ENOENT) continue;
    if (!lock_ || flock(lock_.get(), operation) != 0 || fstat(lock_.get(), &status) != 0) {
      if (lock_ && errno == EWOULDBLOCK) return false;
      io_failure("lock", lock);
    }
    if (status.st_nlink > 0) break;  // else it was evicted while this waited
  }
  futimens(lock_.get(), nullptr);
  if (mkdir(root_.c_str(), 0700) != 0 && errno != EEXIST) io_failure("create", root_);
  return true;
}

fs::path CacheFolder::unique_path(const fs::path& home, std::string_view purpose) {
  std::random_device random;
  return home / fmt::format("{}-{:06x}{:06x}", purpose, random() >> 8, random() >> 8);
}

void CacheFolder::remove() const { remove_caches(path_); }

bool StoredCaches::evict() const {
  const Descriptor lock(open((folder / kLock).c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return false;
  // An outbox may have been filled since it was listed.
  return !StoredCaches{folder, used, size_of_tree(folder)}.is_only_copy() && remove_caches(folder);
}

std::vector<StoredCaches> caches_in(const fs::path& cache) {
  std::vector<StoredCaches> all;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(cache / kHome, error)) {
    const auto used = fs::last_write_time(entry.path() / kLock, error);
    if (error || entry.is_symlink(error)) continue;
    all.push_back({entry.path(), used, size_of_tree(entry.path())});
  }
  return all;
}

}  // namespace cubinet
