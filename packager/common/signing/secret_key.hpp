#pragma once

#include "format/signature.hpp"

namespace cubinet {

// An Ed25519 secret key. No error shows any part of one.
class SecretKey {
 public:
  static SecretKey generate();
  static SecretKey from_file(const std::string& path);
  static SecretKey from_variable(const std::string& name);

  // The contents of NAME.key and NAME.pub.
  std::string text() const;
  std::string public_text() const;
  const PublicKey& public_key() const { return public_; }

  // The header and directory of an archive with this directory, once it has this key's signature
  // too. Pages and blocks follow as they are, since their offsets count from the directory's end.
  std::string signed_head(std::string_view directory) const;

 private:
  using Seed = std::array<uint8_t, crypto_sign_SEEDBYTES>;

  explicit SecretKey(const Seed& seed);
  static SecretKey parse(std::string_view text, const std::string& source);

  PublicKey public_{};
  std::array<uint8_t, crypto_sign_SECRETKEYBYTES> secret_{};
};

}  // namespace cubinet
