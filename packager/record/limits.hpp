#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "common/archive/contents.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {

// Counts a recording's files, and throws at the first that passes a limit.
class RecordingLimits {
 public:
  static constexpr uint64_t kFiles = 200'000;
  static constexpr uint64_t kBytes = uint64_t{16} << 30;
  static constexpr uint64_t kFileBytes = uint64_t{2} << 30;
  static constexpr size_t kPathBytes = 2048;
  static constexpr ptrdiff_t kPathDepth = 64;

  void count(const std::string& path, uint64_t size) {
    if (path.size() > kPathBytes || std::ranges::count(path, '/') >= kPathDepth) {
      stop("the path that starts with {:.60} is past the limit of {} bytes or {} levels", path,
           kPathBytes, kPathDepth);
    }
    if (size > kFileBytes) {
      stop("{} has {}, and the limit for a recorded file is {}", path, size_text(size),
           size_text(kFileBytes));
    }
    bytes_ += size;
    if (++files_ > kFiles || bytes_ > kBytes) {
      stop("a recording is limited to {} files and {}. Make one for each model or GPU.", kFiles,
           size_text(kBytes));
    }
  }
  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t files_ = 0;
  uint64_t bytes_ = 0;
};

inline void expect_within_limits(const Contents& contents) {
  RecordingLimits limits;
  for (const CacheEntry& entry : contents.cache_entries) {
    for (const RecordedFile& file : entry.files) {
      uint64_t size = 0;
      for (const uint32_t blob : file.blobs) size += contents.modules[blob].size;
      limits.count(file.path, size);
    }
  }
}

}  // namespace cubinet
