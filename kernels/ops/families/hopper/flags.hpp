// Blocks signal each other by raising flags in a workspace that nothing has cleared.
#pragma once

#include <cstdint>
#include <random>

namespace cubinet::ops::hopper {

// The value of a raised flag, for one launch. It is never 0, which is a lowered flag, and has no
// effect on results.
inline uint64_t new_token() {
  thread_local std::mt19937_64 random(std::random_device{}());
  return random() | 1;
}

}  // namespace cubinet::ops::hopper
