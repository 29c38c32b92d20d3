#include "format/signature.hpp"

#include "format/records.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

bool holds(const Signature& signature, std::string_view message) {
  const auto data_of = [](std::string_view bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.data());
  };
  return signature.bytes.size() == crypto_sign_BYTES &&
         crypto_sign_verify_detached(data_of(signature.bytes), data_of(message), message.size(),
                                     signature.key.data()) == 0;
}

}  // namespace

// A record is stored as a string is. Read as strings, sections keep members that a later release
// has added, and those are signed too.
SignedDirectory::SignedDirectory(std::string_view directory)
    : sections(decode<std::vector<std::string>>(directory)) {
  if (sections.empty()) return;
  const auto last = decode<Section>(encode(sections.back()));
  if (last.tag != SectionTag::signatures) return;
  signatures = decode<std::vector<Signature>>(last.payload);
  sections.pop_back();
}

std::string SignedDirectory::message() const {
  return concat("cubinet archive ", kFormatVersion, ' ', to_hex(digest_of(encode(sections))));
}

std::string SignedDirectory::bytes() const {
  std::vector<std::string> all = sections;
  if (!signatures.empty()) {
    all.push_back(
        decode<std::string>(encode(Section{SectionTag::signatures, true, encode(signatures)})));
  }
  return encode(all);
}

std::vector<PublicKey> signers_of(std::string_view directory) {
  const SignedDirectory parts(directory);
  if (parts.signatures.empty()) return {};
  const std::string message = parts.message();
  // The decoder passes over bytes that it has no use for, and no signature covers those.
  if (parts.signatures.size() > kMaxSignatures || parts.bytes() != directory ||
      !std::ranges::all_of(parts.signatures,
                           [&](const Signature& each) { return holds(each, message); })) {
    fail(CUBINET_DAMAGED, "was changed after it was signed");
  }
  std::vector<PublicKey> keys(parts.signatures.size());
  std::ranges::transform(parts.signatures, keys.begin(), &Signature::key);
  return keys;
}

}  // namespace cubinet
