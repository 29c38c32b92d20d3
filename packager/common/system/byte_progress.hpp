#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

namespace cubinet {

// Says on stderr, every two seconds, how far some work has come. Quick work prints nothing.
// Thread-safe.
class ByteProgress {
 public:
  ByteProgress(std::string doing, uint64_t total);
  void add(uint64_t bytes);

 private:
  std::string doing_;
  uint64_t total_;
  uint64_t done_ = 0;
  std::chrono::steady_clock::time_point shown_;
  std::mutex mutex_;
};

}  // namespace cubinet
