#include "common/output/checksum.hpp"

#include <sys/xattr.h>

#include <fstream>

namespace cubinet {
namespace {

constexpr const char* kAttribute = "user.cubinet.digest";

}  // namespace

// Hasher is of no use here: its result depends on how the bytes are divided.
Checksum::Checksum() { crypto_generichash_init(&state_, nullptr, 0, sizeof(Digest)); }

void Checksum::add(std::string_view bytes) {
  crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()),
                            bytes.size());
}

Digest Checksum::finish() {
  Digest digest{};
  crypto_generichash_final(&state_, digest.data(), digest.size());
  return digest;
}

void Checksum::put_on(int descriptor) {
  const Digest digest = finish();
  fsetxattr(descriptor, kAttribute, digest.data(), digest.size(), 0);
}

bool Checksum::holds_for(const fs::path& path) {
  Digest stored{};
  if (getxattr(path.c_str(), kAttribute, stored.data(), stored.size()) < 0) return false;
  Checksum now;
  std::ifstream file(path);
  for (char buffer[1 << 16]; file.read(buffer, sizeof buffer).gcount() > 0;) {
    now.add({buffer, static_cast<size_t>(file.gcount())});
  }
  return now.finish() == stored;
}

}  // namespace cubinet
