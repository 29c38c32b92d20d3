#include "common/signing/secret_key.hpp"

#include <algorithm>

#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/text.hpp"
#include "format/text.hpp"
#include "select/trust.hpp"

namespace cubinet {
namespace {

void start_sodium() {
  if (sodium_init() < 0) stop("libsodium failed to initialise");
}

}  // namespace

SecretKey::SecretKey(const Seed& seed) {
  start_sodium();
  crypto_sign_seed_keypair(public_.data(), secret_.data(), seed.data());
}

SecretKey SecretKey::generate() {
  start_sodium();
  Seed seed;
  randombytes_buf(seed.data(), seed.size());
  return SecretKey(seed);
}

SecretKey SecretKey::parse(std::string_view text, const std::string& source) {
  const std::vector<std::string> words = split(without_mark(text), " \t\r\n");
  if (words.size() == 1 && words[0].starts_with(kSecretKeyPrefix)) {
    if (const auto seed = from_hex(words[0].substr(kSecretKeyPrefix.size())))
      return SecretKey(*seed);
  }
  misuse("{} {}. Give what `cubinet keygen` wrote to its .key file.", source,
         contains(text, kPublicKeyPrefix) ? "holds a public key, which cannot sign"
                                          : "does not hold a secret key");
}

SecretKey SecretKey::from_file(const std::string& path) {
  return parse(read_file(path, 1 << 20), path);
}

SecretKey SecretKey::from_variable(const std::string& name) {
  if (!is_identifier(name)) misuse("--key-env takes the name of a variable, with no '$' or '='.");
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0')
    misuse("the variable {} is not set. Export it, with the text of a .key file.", name);
  return parse(value, "the variable " + name);
}

std::string SecretKey::text() const {
  Seed seed;
  crypto_sign_ed25519_sk_to_seed(seed.data(), secret_.data());
  return fmt::format("{}{}\n", kSecretKeyPrefix, to_hex(seed));
}

std::string SecretKey::public_text() const {
  return fmt::format("{}{}\n", kPublicKeyPrefix, to_hex(public_));
}

std::string SecretKey::signed_head(std::string_view directory) const {
  SignedDirectory parts(directory);
  const std::string message = parts.message();
  std::string bytes(crypto_sign_BYTES, '\0');
  crypto_sign_detached(reinterpret_cast<unsigned char*>(bytes.data()), nullptr,
                       reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                       secret_.data());
  // Sorted, so that the archive depends on who signed it, and not on when or how often.
  std::erase_if(parts.signatures, [&](const Signature& each) { return each.key == public_; });
  parts.signatures.push_back({public_, std::move(bytes)});
  std::ranges::sort(parts.signatures, {}, &Signature::key);
  if (parts.signatures.size() > kMaxSignatures) {
    stop(
        "the archive has {} signatures, which is the limit. `cubinet merge A -o B` makes a copy "
        "with none.",
        kMaxSignatures);
  }
  const std::string whole = parts.bytes();
  if (whole.size() > kMaxDirectoryBytes)
    stop("the index's directory has no room for a signature. Split the archive.");
  return head_of(whole);
}

}  // namespace cubinet
