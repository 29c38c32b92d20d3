#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

// The bytes of an archive, in a file or in memory. Files are read with pread, because a mapped
// file that shrinks kills the process.
//
// A file continues in PATH.part2, PATH.part3 and so on, if they exist. Wheels install an archive
// like that when it is over an index's size limit.
class Storage {
 public:
  static Storage file(const std::string& path) { return Storage(path); }
  static Storage memory(std::string_view image, std::string label) {
    return {image, std::move(label)};
  }
  Storage(Storage&&) noexcept = default;
  Storage& operator=(Storage&&) = delete;

  const std::string& label() const { return label_; }
  uint64_t size() const { return size_; }
  std::string read(uint64_t offset, uint64_t size) const;

 private:
  struct File {
    explicit File(int opened) : descriptor(opened) {}
    File(File&& other) noexcept;
    File& operator=(File&&) = delete;
    ~File();

    int descriptor;
    uint64_t end = 0;  // within the archive
  };

  explicit Storage(const std::string& path);
  Storage(std::string_view image, std::string label)
      : label_(std::move(label)), image_(image), size_(image.size()) {}

  std::string label_;
  std::string_view image_;
  std::vector<File> files_;
  uint64_t size_ = 0;
};

}  // namespace cubinet
