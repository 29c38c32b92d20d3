// An archive's signatures are the last section of its directory. Each signs the directory as it was
// without that section, and so, through the digests in it, every page and block.
//
// The signed text is "cubinet archive 1 DIGEST", with that directory's digest in hex. The list is
// sorted by key. A reader checks every signature, and encodes the list of sections and the
// signatures again to compare their bytes, so that nothing can hide outside the signed data.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/digest.hpp"

namespace cubinet {

// Ed25519.
using PublicKey = std::array<uint8_t, crypto_sign_PUBLICKEYBYTES>;

// Bounds the work that an archive can demand of whoever opens it.
inline constexpr size_t kMaxSignatures = 4;

struct Signature {
  PublicKey key{};
  std::string bytes;
  static void fields(auto& s, auto& io) { io(s.key, s.bytes); }
};

// A directory, taken apart into what is signed and the signatures.
struct SignedDirectory {
  explicit SignedDirectory(std::string_view directory);

  // What each signature signs.
  std::string message() const;
  // The directory again.
  std::string bytes() const;

  std::vector<std::string> sections;  // the others, as they are stored
  std::vector<Signature> signatures;
};

// The keys that signed a directory. Throws if any of its signatures does not hold.
std::vector<PublicKey> signers_of(std::string_view directory);

}  // namespace cubinet
