#include "record/unpacked.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/system/byte_progress.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/tree.hpp"

namespace cubinet {
namespace {

// 2001, so that a build tool takes any source for newer and never trusts a stale output.
constexpr timespec kStamp{1'000'000'000, 0};

mode_t mode_of(bool executable) { return executable ? 0700 : 0600; }

}  // namespace

void write_stamped(const fs::path& path, bool executable,
                   const std::function<void(int descriptor)>& write) {
  const Descriptor file(
      open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode_of(executable)));
  if (!file) io_failure("write", path);
  try {
    write(file.get());
    const timespec times[] = {{0, UTIME_OMIT}, kStamp};
    if (futimens(file.get(), times) != 0) io_failure("write", path);
  } catch (...) {
    unlink(path.c_str());
    throw;
  }
}

bool is_stamped(const struct stat& status, bool executable) {
  return S_ISREG(status.st_mode) && is_private(status) &&
         ((status.st_mode & S_IXUSR) != 0) == executable && status.st_mtim.tv_sec == kStamp.tv_sec;
}

UnpackedArchive::UnpackedArchive(const Archive& archive, const fs::path& home)
    : archive_(archive),
      folder_(home / to_hex(archive.digest()).substr(0, 32)),
      lease_(folder_, Lease::Mode::shared) {}

// The archive's own names never reach this folder.
fs::path UnpackedArchive::path_of(const RecordedFile& file) const {
  return folder_ / fmt::format("{}{}", file.executable ? "x" : "f", fmt::join(file.blobs, "-"));
}

void UnpackedArchive::unpack(std::vector<const RecordedFile*> files) const {
  const fs::path lock_path = folder_ / "lock";
  const Descriptor lock(open(lock_path.c_str(), O_CREAT | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!lock || flock(lock.get(), LOCK_EX) != 0) io_failure("lock", lock_path);

  // In the order of the blocks, so that each is decompressed once.
  std::ranges::sort(files, {}, &RecordedFile::blobs);
  uint64_t total = 0;
  for (const RecordedFile* file : files) total += size_of(archive_, *file);
  ByteProgress progress("unpacking " + archive_.label(), total);
  for (const RecordedFile* file : files) {
    throw_if_interrupted();
    const fs::path path = path_of(*file);
    const uint64_t size = size_of(archive_, *file);
    progress.add(size);
    if (struct stat status{}; lstat(path.c_str(), &status) == 0) {
      if (is_stamped(status, file->executable) && std::cmp_equal(status.st_size, size)) continue;
      remove_tree(path);
    }
    write_stamped(path, file->executable, [&](int descriptor) {
      for (const uint32_t blob : file->blobs) {
        std::string bytes;
        try {
          bytes = archive_.read(blob);
        } catch (const Error& error) {
          throw DamagedRecording(archive_, error.what());
        }
        write_all(descriptor, bytes, path);
      }
      // Workspaces link to some of these files.
      fchmod(descriptor, mode_of(file->executable) & ~S_IWUSR);
    });
  }
  archive_.forget_contents();
}

}  // namespace cubinet
