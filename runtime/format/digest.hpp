#pragma once

#include <sodium.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cubinet {

// A BLAKE2b-256 hash. Checksums, fingerprints and cache keys are all of this type, and archives and
// locks store them, so the function is part of the format.
using Digest = std::array<uint8_t, 32>;

Digest digest_of(std::string_view bytes);
std::string to_hex(const Digest& digest);
std::optional<Digest> from_hex(std::string_view hex);

inline std::string_view bytes_of(const Digest& digest) {
  return {reinterpret_cast<const char*>(digest.data()), digest.size()};
}

// Digests a sequence of fields. Each is framed by its length, so fields cannot run together.
class Hasher {
 public:
  Hasher();
  Hasher& add(std::string_view field);
  Hasher& add(const Digest& field) { return add(bytes_of(field)); }
  Digest finish() const;

 private:
  crypto_generichash_state state_{};
};

}  // namespace cubinet
