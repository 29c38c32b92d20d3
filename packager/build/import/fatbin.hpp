// Reads nvcc's fat binaries. NVIDIA does not document the format; it was observed in CUDA 12
// and 13.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

inline constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";

struct FatImage {
  enum class Kind : uint8_t { cubin, ptx, other };
  enum class Compression : uint8_t { none, lz4, zstd };
  Kind kind = Kind::other;
  Compression compression = Compression::none;
  uint32_t capability = 0;
  uint64_t size = 0;  // once unpacked
  std::string_view stored;

  // Throws if it does not decompress.
  std::string unpack() const;
};

// The images of each fat binary in `bytes`, where they lie end to end. Throws if one is damaged.
std::vector<std::vector<FatImage>> read_fatbins(std::string_view bytes);

}  // namespace cubinet
