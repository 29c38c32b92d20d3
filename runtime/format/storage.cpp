#include "format/storage.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "format/error.hpp"

namespace cubinet {
namespace {

[[noreturn]] void unreadable(int error) {
  fail(CUBINET_IO, "cannot be read: ", std::generic_category().message(error));
}

[[noreturn]] void truncated() { fail(CUBINET_DAMAGED, "the file is truncated"); }

}  // namespace

Storage::File::File(File&& other) noexcept
    : descriptor(std::exchange(other.descriptor, -1)), end(other.end) {}

Storage::File::~File() {
  if (descriptor >= 0) close(descriptor);
}

Storage::Storage(const std::string& path) : label_(path) {
  for (std::string name = path;; name = path + ".part" + std::to_string(files_.size() + 1)) {
    // O_NONBLOCK keeps a FIFO on the search path from hanging start-up.
    File file(::open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (file.descriptor < 0) {
      if (!files_.empty() && (errno == ENOENT || errno == ENAMETOOLONG)) return;
      unreadable(errno);
    }
    struct stat status {};
    if (fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
      fail(CUBINET_IO, "is not a regular file");
    }
    file.end = size_ += status.st_size;
    files_.push_back(std::move(file));
  }
}

std::string Storage::read(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset) truncated();
  if (files_.empty()) return std::string(image_.substr(offset, size));
  std::string bytes(size, '\0');
  for (uint64_t done = 0; done < size;) {
    const uint64_t at = offset + done;
    const auto file = std::ranges::upper_bound(files_, at, {}, &File::end);
    const uint64_t start = file == files_.begin() ? 0 : std::prev(file)->end;
    const ssize_t count =
        pread(file->descriptor, &bytes[done], std::min(size - done, file->end - at),
              static_cast<off_t>(at - start));
    if (count == 0) truncated();
    if (count < 0 && errno != EINTR) unreadable(errno);
    if (count > 0) done += count;
  }
  return bytes;
}

}  // namespace cubinet
