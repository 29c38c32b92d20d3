#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

// Of a library, an object or a wheel, and of each file inside one. It is held in memory.
inline constexpr uint64_t kMaxContainerBytes = 4ULL << 30;

struct ZipMember {
  std::string_view name;
  std::string_view stored;
  uint64_t size = 0;
  uint32_t checksum = 0;
  uint16_t method = 0;

  // Throws if it is damaged.
  std::string unpack() const;
};

// The files of a zip archive, such as a wheel. Throws if its directory is damaged.
std::vector<ZipMember> read_zip(std::string_view bytes);

}  // namespace cubinet
