#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cubinet {

// The bytes of an archive, in a file or in memory. Files are read with pread, because a mapped
// file that shrinks kills the process.
class Storage {
 public:
  static Storage file(const std::string& path) { return Storage(path); }
  static Storage memory(std::string_view image, std::string label) {
    return {image, std::move(label)};
  }
  Storage(Storage&& other) noexcept;
  Storage& operator=(Storage&&) = delete;
  ~Storage();

  const std::string& label() const { return label_; }
  uint64_t size() const { return size_; }
  std::string read(uint64_t offset, uint64_t size) const;

 private:
  explicit Storage(const std::string& path);
  Storage(std::string_view image, std::string label)
      : label_(std::move(label)), image_(image), size_(image.size()) {}

  std::string label_;
  std::string_view image_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

}  // namespace cubinet
