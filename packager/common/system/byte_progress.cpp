#include "common/system/byte_progress.hpp"

#include <fmt/format.h>

#include "common/system/text.hpp"

namespace cubinet {

ByteProgress::ByteProgress(std::string doing, uint64_t total)
    : doing_(std::move(doing)), total_(total), shown_(std::chrono::steady_clock::now()) {}

void ByteProgress::add(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  done_ += bytes;
  const auto now = std::chrono::steady_clock::now();
  if (now - shown_ < std::chrono::seconds(2) || done_ >= total_) return;
  shown_ = now;
  fmt::print(stderr, "cubinet: {}: {} of {}\n", doing_, size_text(done_), size_text(total_));
}

}  // namespace cubinet
