#include "record/secrets.hpp"

#include <algorithm>
#include <cstring>

#include "common/system/files.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr size_t kShortestValue = 8;
constexpr size_t kWidestGap = 8;  // between a name and its value, as in "'] = '"

bool names_a_credential(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  return name.ends_with("_PASS") ||
         std::ranges::any_of(split(name, "_-."), [](const std::string& word) {
           return word == "PAT" || word == "AUTH" || word.ends_with("PASSWD") ||
                  word == "PASSPHRASE" || word.starts_with("CREDENTIAL") || word.ends_with("KEY") ||
                  word.ends_with("TOKEN") || word.ends_with("SECRET") || word.ends_with("PASSWORD");
         });
}

// The password in "scheme://user:password@host", or nothing.
std::string password_in(const std::string& url) {
  const size_t scheme = url.find("://");
  const size_t colon = scheme == std::string::npos ? scheme : url.find(':', scheme + 3);
  const size_t at = url.rfind('@');
  return at != std::string::npos && colon < at ? url.substr(colon + 1, at - colon - 1) : "";
}

// memmem() is many times as fast as std::string::find() on large files.
size_t find(std::string_view content, std::string_view text, size_t from) {
  const void* found =
      memmem(&content.data()[from], content.size() - from, text.data(), text.size());
  return found == nullptr ? std::string::npos : static_cast<const char*>(found) - content.data();
}

}  // namespace

SecretFinder::SecretFinder(const std::vector<std::string>& environment) {
  for (const std::string& setting : environment) {
    const size_t equals = setting.find('=');
    const std::string name = setting.substr(0, equals), value = setting.substr(equals + 1);
    if (name.empty() || value.empty()) continue;
    std::error_code absent;
    const bool is_long = value.size() >= kShortestValue;
    if (names_a_credential(name) && (value[0] != '/' || !fs::exists(value, absent))) {
      variables_.push_back({name, value, is_long});
    } else if (is_long && value[0] != '/') {
      variables_.push_back({name, value, false});
    }
    const std::string password = password_in(value);
    if (password.size() >= kShortestValue) variables_.push_back({name, password, true});
  }
}

std::string SecretFinder::find_in(std::string_view content) const {
  for (const auto& [name, value, stands_alone] : variables_) {
    if (stands_alone && find(content, value, 0) != std::string::npos) return name;
    for (size_t at = 0; !stands_alone && (at = find(content, name, at)) != std::string::npos;
         ++at) {
      if (contains(content.substr(at + name.size(), kWidestGap + value.size()), value)) return name;
    }
  }
  return "";
}

}  // namespace cubinet
