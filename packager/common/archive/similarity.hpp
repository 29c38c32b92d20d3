// Finds, by content alone, the file that each other file is best compressed against.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace cubinet {

// A MinHash of a file's 16-byte stretches, which is the length of one instruction.
struct Sketch {
  static constexpr int kBins = 256;

  Sketch() = default;
  explicit Sketch(std::string_view bytes);
  // From 0, for files with the same stretches, to kBins.
  int distance(const Sketch& other) const;

  std::array<uint16_t, kBins> bins{};
  uint64_t size = 0;
};

struct Derivation {
  uint32_t file = 0;             // an index into the sketches
  std::optional<uint32_t> base;  // an earlier Derivation
};

// All files, each soon after its base, with chains of bases that stay quick to unpack. Files that
// lie near each other in the list are always compared, so sort it by size.
std::vector<Derivation> derive(std::span<const Sketch> sketches);

}  // namespace cubinet
