// Whose archives may be used. Keys can be named in a lock, in a program's options, on the command
// line and in CUBINET_TRUST. An archive needs a signature by one key from each place that names
// any, so no place can loosen what another demands.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/archive.hpp"

namespace cubinet {

// A key is written as one word: its prefix, then 64 hexadecimal digits.
inline constexpr std::string_view kPublicKeyPrefix = "cubinet-public-key-";
inline constexpr std::string_view kSecretKeyPrefix = "cubinet-secret-key-";

// The keys in the text of one or more .pub files. Throws if it holds anything else, or none.
// `source` names the text in errors, which never quote it.
std::vector<PublicKey> parse_public_keys(std::string_view text, const std::string& source);
std::vector<PublicKey> read_public_keys(std::span<const std::string> files);

// The first digits of each key, for messages: "key 1f2e3d4c", "keys 1f2e3d4c, 5b6a7988".
std::string keys_text(std::span<const PublicKey> keys);

class Trust {
 public:
  // Demands one of the keys in the files that CUBINET_TRUST lists, if it is set.
  static Trust of_environment();

  // Adds the demand for one of `keys`, unless there are none. `source` names them in messages.
  Trust& demand(std::vector<PublicKey> keys, std::string source);

  // A word for each demand, which is equal for equal keys. The words are sorted, and differ.
  std::vector<std::string> demands() const;

  // Why the archive may not be used, or nothing.
  std::optional<std::string> objection(const Archive& archive) const;

 private:
  struct Demand {
    std::vector<PublicKey> keys;
    std::string source;
  };
  std::vector<Demand> demands_;
};

// What to do about an objection.
inline constexpr const char* kTrustFix =
    "Install an archive that a trusted key has signed, or sign it with `cubinet sign`.";

}  // namespace cubinet
