#include "select/trust.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <set>
#include <system_error>

#include "format/error.hpp"
#include "format/text.hpp"

namespace cubinet {
namespace {

constexpr size_t kMaxKeyFileBytes = 16 << 10;

void refuse_secret(std::string_view text, const std::string& source) {
  if (text.find(kSecretKeyPrefix) == std::string_view::npos) return;
  fail(CUBINET_INVALID_ARGUMENT, source,
       " holds a secret key. Give the .pub file that `cubinet keygen` wrote beside it.");
}

// Files may have been joined with cat, each with its own byte-order mark.
std::string_view from_next_word(std::string_view text) {
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    text = without_mark(text.substr(std::min(text.find_first_not_of(" \t\r\n"), size)));
  }
  return text;
}

}  // namespace

std::vector<PublicKey> parse_public_keys(std::string_view text, const std::string& source) {
  constexpr size_t kDigits = 2 * sizeof(PublicKey);
  refuse_secret(text, source);
  std::vector<PublicKey> keys;
  for (text = from_next_word(text); text.starts_with(kPublicKeyPrefix);) {
    const auto key = from_hex(text.substr(kPublicKeyPrefix.size(), kDigits));
    if (!key) break;
    keys.push_back(*key);
    text = from_next_word(text.substr(kPublicKeyPrefix.size() + kDigits));
  }
  if (keys.empty() || !text.empty()) {
    fail(CUBINET_INVALID_ARGUMENT, source,
         " is not a public key. Give what `cubinet keygen` wrote to its .pub file.");
  }
  return keys;
}

std::vector<PublicKey> read_public_keys(std::span<const std::string> files) {
  std::vector<PublicKey> keys;
  for (const std::string& path : files) {
    refuse_secret(path, "the name of a key's file");
    std::ifstream file(path);
    std::string text(kMaxKeyFileBytes, '\0');
    text.resize(file.read(text.data(), std::ssize(text)).gcount());
    if (!file.is_open() || file.bad()) {
      const std::string cause = std::generic_category().message(errno);
      fail(CUBINET_INVALID_ARGUMENT, "cannot read the trusted key ", path, ": ", cause,
           ". Give the path of a .pub file.");
    }
    std::ranges::copy(parse_public_keys(text, path), std::back_inserter(keys));
  }
  return keys;
}

std::string keys_text(std::span<const PublicKey> keys) {
  std::string text;
  for (const PublicKey& key : keys) text += (text.empty() ? "" : ", ") + to_hex(key).substr(0, 8);
  return (keys.size() == 1 ? "key " : "keys ") + text;
}

Trust Trust::of_environment() {
  Trust trust;
  const char* value = secure_getenv("CUBINET_TRUST");
  // Such a program must not open files that its user names, nor drop the demand.
  if (value == nullptr && std::getenv("CUBINET_TRUST") != nullptr) {
    fail(CUBINET_INVALID_ARGUMENT,
         "CUBINET_TRUST is set, but a set-user-ID or otherwise privileged program does not read "
         "keys from there. Put them in the program's lock or options, and unset it.");
  }
  const std::vector<std::string> files = paths_in(value);
  // An unset shell variable must not turn the check off.
  if (value != nullptr && files.empty()) {
    fail(CUBINET_INVALID_ARGUMENT,
         "CUBINET_TRUST is set, but names no key. Set it to the paths of .pub files, or unset it.");
  }
  try {
    trust.demand(read_public_keys(files), "CUBINET_TRUST");
  } catch (const Error& error) {
    fail(error.status(), "CUBINET_TRUST: ", error.what());
  }
  return trust;
}

Trust& Trust::demand(std::vector<PublicKey> keys, std::string source) {
  if (!keys.empty()) demands_.push_back({std::move(keys), std::move(source)});
  return *this;
}

std::vector<std::string> Trust::demands() const {
  std::set<std::string> words;
  for (const Demand& each : demands_) {
    std::string word;
    for (const PublicKey& key : std::set(each.keys.begin(), each.keys.end())) word += to_hex(key);
    words.insert(word);
  }
  return {words.begin(), words.end()};
}

std::optional<std::string> Trust::objection(const Archive& archive) const {
  if (demands_.empty()) return std::nullopt;
  std::vector<PublicKey> signers;
  try {
    signers = archive.signers();
  } catch (const Error& error) {
    return error.what();
  }
  for (const auto& [keys, source] : demands_) {
    if (std::ranges::find_first_of(signers, keys) != signers.end()) continue;
    return concat(signers.empty() ? "is not signed" : "is signed by " + keys_text(signers),
                  ", but ", source, " accepts only ", keys_text(keys));
  }
  return std::nullopt;
}

}  // namespace cubinet
