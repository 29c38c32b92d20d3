#include "record/home.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>

#include "common/cache/store.hpp"
#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "common/system/tree.hpp"
#include "record/placeholders.hpp"

namespace cubinet {
namespace {

constexpr const char* kHome = "recordings";
// What "/run-<plan>-<number>/_" needs.
constexpr size_t kLongestHome = kRootLength - 24;

// Many systems give each user a group of their own, and let it write.
bool is_own_group(gid_t id) {
  const passwd* user = getpwuid(geteuid());
  const group* owner = getgrgid(id);
  return id != 0 && user != nullptr && owner != nullptr && owner->gr_mem[0] == nullptr &&
         std::strcmp(user->pw_name, owner->gr_name) == 0;
}

// In a sticky folder, such as /tmp, others can add files but not replace ours.
bool is_safe_parent(const struct stat& status) {
  const bool shared = (status.st_mode & S_IWOTH) != 0 ||
                      ((status.st_mode & S_IWGRP) != 0 && !is_own_group(status.st_gid));
  return (status.st_uid == geteuid() || status.st_uid == 0) &&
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
    if (walked == home ? !is_private(status) : !is_safe_parent(status)) {
      stop("another user could change {}", walked.string());
    }
  }
  struct statvfs mount {};
  if (access(home.c_str(), W_OK) != 0 || statvfs(home.c_str(), &mount) != 0)
    io_failure("write in", home);
  if ((mount.f_flag & ST_NOEXEC) != 0) stop("its file system does not let libraries run");
  return home;
}

}  // namespace

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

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

Lease::Lease(const fs::path& folder, Mode mode) {
  while (true) {
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) io_failure("create", folder);
    descriptor_.reset(open(folder.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!descriptor_ && errno == ENOENT) continue;
    struct stat status {};
    if (!descriptor_ || fstat(descriptor_.get(), &status) != 0 || !is_private(status)) {
      remove_tree(folder);
      continue;
    }
    if (flock(descriptor_.get(), mode == Mode::shared ? LOCK_SH : LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) io_failure("lock", folder);
      descriptor_.reset();
      return;
    }
    // It may have been evicted while this waited.
    struct stat named {};
    if (lstat(folder.c_str(), &named) == 0 && named.st_ino == status.st_ino) break;
  }
  futimens(descriptor_.get(), nullptr);
}

OwnFolder::OwnFolder(const fs::path& home, const std::string& stem) {
  for (int number = 0; !lease || !*lease; ++number) {
    path = home / fmt::format("{}-{}", stem, number);
    lease.emplace(path, Lease::Mode::alone_if_free);
  }
}

bool Unpacked::evict() const {
  const Descriptor lock(open(folder.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return false;
  std::error_code error;
  remove_tree(folder, error);
  return !error;
}

std::vector<Unpacked> unpacked_in(const fs::path& cache) {
  std::vector<Unpacked> all;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(cache / kHome, error)) {
    Unpacked& unpacked = all.emplace_back(Unpacked{entry.path(), entry.last_write_time(error)});
    for (const auto& [path, status] : list_tree(entry.path())) {
      if (S_ISREG(status.st_mode))
        unpacked.size += status.st_size / std::max<nlink_t>(status.st_nlink, 1);
    }
  }
  return all;
}

}  // namespace cubinet
