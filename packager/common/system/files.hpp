#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace cubinet {

namespace fs = std::filesystem;

// Throws "cannot <doing> <path>: <errno's text>".
[[noreturn]] void io_failure(std::string_view doing, const fs::path& path);

// Owns a file descriptor, and closes it.
class Descriptor {
 public:
  explicit Descriptor(int value = -1) : value_(value) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { reset(); }
  void reset(int value = -1);
  int get() const { return value_; }
  explicit operator bool() const { return value_ >= 0; }

 private:
  int value_;
};

// `path` is for the error.
void write_all(int descriptor, std::string_view bytes, const fs::path& path);

// Empty if the file cannot be opened; errno says why.
std::optional<std::string> try_read_file(const fs::path& path, uint64_t limit = UINT64_MAX);
std::string read_file(const fs::path& path, uint64_t limit = UINT64_MAX);

// A file that appears whole under its name, or not at all.
class NewFile {
 public:
  explicit NewFile(fs::path path);
  ~NewFile();
  int descriptor() const { return descriptor_.get(); }
  void append(std::string_view bytes);
  // `durable` syncs first, so that a power cut cannot leave the name on an empty file.
  void publish(bool durable);

 private:
  fs::path path_;
  fs::path temporary_;
  Descriptor descriptor_;
  bool named_ = false;
};

void write_file(const fs::path& path, std::string_view bytes, bool durable = false);

// TMPDIR if it is short and safe to pass through a shell, else /tmp.
const fs::path& temporary_root();

// A private folder whose path is safe to pass through a shell. It is removed with this object or,
// if the process is killed, by a later one.
class Scratch {
 public:
  // With a name, the path is the same on every machine, unless it is in use.
  explicit Scratch(std::string_view name = {});
  ~Scratch();
  const fs::path& path() const { return path_; }

 private:
  bool claim(const std::string& path);

  fs::path path_;
  Descriptor lock_;
};

// Holds bytes on disk until they are needed again. Thread-safe.
class Spool {
 public:
  struct Place {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  Spool();
  Place add(std::string_view bytes);
  std::string get(Place place) const;

 private:
  fs::path folder_;
  Descriptor descriptor_;
  std::mutex mutex_;
  uint64_t end_ = 0;
};

}  // namespace cubinet
