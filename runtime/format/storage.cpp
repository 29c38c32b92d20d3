#include "format/storage.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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

// O_NONBLOCK keeps a FIFO on the search path from hanging start-up.
Storage::Storage(const std::string& path)
    : label_(path), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) unreadable(errno);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(CUBINET_IO, "is not a regular file");
  }
  size_ = status.st_size;
}

Storage::Storage(Storage&& other) noexcept
    : label_(std::move(other.label_)),
      image_(other.image_),
      descriptor_(std::exchange(other.descriptor_, -1)),
      size_(other.size_) {}

Storage::~Storage() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string Storage::read(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset) truncated();
  if (descriptor_ < 0) return std::string(image_.substr(offset, size));
  std::string bytes(size, '\0');
  for (uint64_t done = 0; done < size;) {
    const ssize_t count =
        pread(descriptor_, &bytes[done], size - done, static_cast<off_t>(offset + done));
    if (count == 0) truncated();
    if (count < 0 && errno != EINTR) unreadable(errno);
    if (count > 0) done += count;
  }
  return bytes;
}

}  // namespace cubinet
