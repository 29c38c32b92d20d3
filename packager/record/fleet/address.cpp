#include "record/fleet/address.hpp"

#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/text.hpp"

namespace cubinet {

Address::Address(std::string text) : text_(std::move(text)), label_(text_) {
  const size_t end = text_.find("://");
  if (end == std::string::npos || !is_identifier(text_.substr(0, end))) return;
  scheme_ = text_.substr(0, end);
  if (scheme_ != "https" && scheme_ != "http" && scheme_ != "s3" && scheme_ != "oci")
    misuse("cubinet does not know {}://. Give a path, or an https, s3 or oci address.", scheme_);
  std::string rest = text_.substr(end + 3);
  // A password may have a slash that nobody has escaped. In a registry, "@" also starts a digest.
  const size_t at = rest.rfind('@', std::min(rest.find('?'), rest.find("@sha256:") - 1));
  if (at != std::string::npos && contains(rest.substr(0, std::min(at, rest.find('/')) + 1), ":")) {
    rest.erase(0, at + 1);
  } else if (rest.find('@') < rest.find('/')) {
    rest.erase(0, rest.find('@') + 1);
  }
  label_ = scheme_ + "://" + rest.substr(0, rest.find_first_of("?#"));
  while (label_.ends_with('/')) label_.pop_back();
}

bool Address::is_store() const {
  std::error_code absent;
  return is_path() ? fs::is_directory(text_, absent)
                   : scheme_ == "s3" && !label_.ends_with(".cubinet");
}

}  // namespace cubinet
