#include "format/digest.hpp"

#include "format/error.hpp"

namespace cubinet {
namespace {

// Selects the fastest BLAKE2b for this processor.
void initialise() {
  static const int result = sodium_init();
  if (result < 0) fail(CUBINET_FAILED, "libsodium failed to initialise");
}

const unsigned char* data_of(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

Digest digest_of(std::string_view bytes) {
  initialise();
  Digest digest;
  crypto_generichash(digest.data(), digest.size(), data_of(bytes), bytes.size(), nullptr, 0);
  return digest;
}

std::string to_hex(const Digest& digest) {
  std::string hex(2 * digest.size(), '0');
  sodium_bin2hex(hex.data(), hex.size() + 1, digest.data(), digest.size());
  return hex;
}

std::optional<Digest> from_hex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * digest.size() ||
      sodium_hex2bin(digest.data(), digest.size(), hex.data(), hex.size(), nullptr, nullptr,
                     nullptr) != 0) {
    return std::nullopt;
  }
  return digest;
}

Hasher::Hasher() {
  initialise();
  crypto_generichash_init(&state_, nullptr, 0, sizeof(Digest));
}

Hasher& Hasher::add(std::string_view field) {
  const uint64_t size = field.size();
  crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(&size), sizeof size);
  crypto_generichash_update(&state_, data_of(field), field.size());
  return *this;
}

Digest Hasher::finish() const {
  auto state = state_;
  Digest digest;
  crypto_generichash_final(&state, digest.data(), digest.size());
  return digest;
}

}  // namespace cubinet
