#include "common/system/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <utility>

#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr std::string_view kScratchPrefix = "cubinet-scratch-";

// A folder whose lock is free lost its process. A young one may not have been locked yet.
void sweep_scratch(const fs::path& root) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(root, ignored)) {
    if (!entry.path().filename().native().starts_with(kScratchPrefix)) continue;
    const Descriptor folder(open(entry.path().c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    if (folder && fstat(folder.get(), &status) == 0 && status.st_uid == getuid() &&
        status.st_mtime + 60 < time(nullptr) && flock(folder.get(), LOCK_EX | LOCK_NB) == 0) {
      fs::remove_all(entry.path(), ignored);
    }
  }
}

}  // namespace

const fs::path& temporary_root() {
  static const fs::path root = [] {
    const char* chosen = std::getenv("TMPDIR");
    std::error_code error;
    fs::path real = chosen == nullptr ? fs::path() : fs::canonical(chosen, error);
    const std::string& text = real.native();
    if (is_shell_safe(text) && !contains(text, ",") && text.size() <= 80) return real;
    if (chosen != nullptr && *chosen != '\0') {
      warn(fmt::format("using /tmp, since TMPDIR {}: {}",
                       error              ? "cannot be found"
                       : text.size() > 80 ? "is over 80 bytes long"
                                          : "has characters that nvcc's shell would interpret",
                       error ? chosen : text));
    }
    return fs::path("/tmp");
  }();
  return root;
}

void io_failure(std::string_view doing, const fs::path& path) {
  const int error = errno;
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  stop("cannot {} {}: {}{}", doing, path.string(), std::generic_category().message(error),
       full ? ". Free some space and run the command again." : "");
}

void write_all(int descriptor, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) io_failure("write", path);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void Descriptor::reset(int value) {
  if (const int old = std::exchange(value_, value); old >= 0) close(old);
}

std::optional<std::string> try_read_file(const fs::path& path, uint64_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  const auto refuse = [&] { stop("{} is over the limit of {}", path.string(), size_text(limit)); };
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return std::nullopt;
  if (static_cast<uint64_t>(status.st_size) > limit) refuse();
  std::string bytes;
  bytes.reserve(status.st_size);
  char buffer[1 << 16];
  while (const ssize_t count = read(file.get(), buffer, sizeof buffer)) {
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) bytes.append(buffer, count);
    if (bytes.size() > limit) refuse();
  }
  return bytes;
}

std::string read_file(const fs::path& path, uint64_t limit) {
  auto bytes = try_read_file(path, limit);
  if (!bytes) io_failure("read", path);
  return std::move(*bytes);
}

// The file has no name while it is written, so a kill leaves nothing behind. File systems that
// cannot do that, such as NFS, get a hidden name from the start.
NewFile::NewFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  const auto existing = fs::status(path_, error);
  if (!fs::status_known(existing)) stop("cannot write {}: {}", path_.string(), error.message());
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    stop("cannot write {}: it is not a regular file. Give the name of a file.", path_.string());
  }
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  fs::create_directories(folder, error);
  if (error) stop("cannot write {}: {}", path_.string(), error.message());
  thread_local std::mt19937_64 random{std::random_device()()};
  temporary_ = folder / fmt::format(".cubinet-{:016x}.tmp", random());
  descriptor_.reset(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (descriptor_) return;
  descriptor_.reset(open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  if (!descriptor_) io_failure("write", path_);
  named_ = true;
}

NewFile::~NewFile() {
  if (named_) unlink(temporary_.c_str());
}

void NewFile::append(std::string_view bytes) { write_all(descriptor_.get(), bytes, path_); }

void NewFile::publish(bool durable) {
  if (durable && fsync(descriptor_.get()) != 0) io_failure("write", path_);
  const std::string self = fmt::format("/proc/self/fd/{}", descriptor_.get());
  if (!named_ &&
      linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    io_failure("write", path_);
  }
  named_ = true;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) io_failure("write", path_);
  named_ = false;
}

void write_file(const fs::path& path, std::string_view bytes, bool durable) {
  NewFile file(path);
  file.append(bytes);
  file.publish(durable);
}

// The path has the same length everywhere, so that debug information can have it replaced in place.
Scratch::Scratch(std::string_view name) {
  constexpr size_t kPathLength = 104;
  static std::once_flag swept;
  std::call_once(swept, sweep_scratch, temporary_root());
  if (!name.empty()) {
    std::string fixed = fmt::format("/tmp/{}{}", kScratchPrefix, name);
    fixed.resize(kPathLength, 'X');
    static std::once_flag swept_too;
    std::call_once(swept_too, sweep_scratch, "/tmp");
    if (claim(fixed)) return;
  }
  std::string unique = temporary_root() / kScratchPrefix;
  unique.resize(kPathLength, 'X');
  if (mkdtemp(unique.data()) == nullptr) io_failure("create a folder in", temporary_root());
  path_ = unique;
  lock_.reset(open(unique.c_str(), O_DIRECTORY | O_CLOEXEC));
  flock(lock_.get(), LOCK_EX);
}

// Only a folder that this call creates will do: one that exists may be anyone's.
bool Scratch::claim(const std::string& path) {
  if (mkdir(path.c_str(), 0700) != 0) return false;
  path_ = path;
  lock_.reset(open(path.c_str(), O_DIRECTORY | O_CLOEXEC));
  flock(lock_.get(), LOCK_EX);
  return true;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Spool::Spool() : folder_(temporary_root()) {
  std::string name = folder_ / "cubinet-spool-XXXXXX";
  descriptor_.reset(mkostemp(name.data(), O_CLOEXEC));
  if (!descriptor_) io_failure("write in", folder_);
  unlink(name.c_str());
}

Spool::Place Spool::add(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  write_all(descriptor_.get(), bytes, folder_);
  return {std::exchange(end_, end_ + bytes.size()), bytes.size()};
}

std::string Spool::get(Place place) const {
  std::string bytes(place.size, '\0');
  if (pread(descriptor_.get(), bytes.data(), place.size, static_cast<off_t>(place.offset)) !=
      std::ssize(bytes)) {
    io_failure("read back from", folder_);
  }
  return bytes;
}

}  // namespace cubinet
