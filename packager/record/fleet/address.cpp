#include "record/fleet/address.hpp"

#include <fnmatch.h>

#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/text.hpp"

namespace cubinet {

Address::Address(std::string text) : text_(std::move(text)), label_(text_) {
  const size_t end = text_.find("://");
  if (end == std::string::npos) return;
  scheme_ = text_.substr(0, end);
  if (scheme_ != "https" && scheme_ != "http" && scheme_ != "s3" && scheme_ != "oci")
    misuse("an address must start with https://, s3:// or oci://. Check each, and its spaces.");
  std::string rest = text_.substr(end + 3);
  // A password may have a slash that nobody has escaped, so only a port ends the search for "@".
  const std::string host = rest.substr(0, rest.find('/'));
  const bool is_plain = !contains(host, ":") ||
                        fnmatch("@(*.*|localhost|*]):+([0-9])", host.c_str(), FNM_EXTMATCH) == 0;
  const size_t at =
      rest.rfind('@', is_plain ? host.size() : std::min(rest.find('?'), rest.find("@sha256:") - 1));
  if (at != std::string::npos) rest.erase(0, at + 1);
  label_ = scheme_ + "://" + rest.substr(0, rest.find_first_of("?#"));
  while (label_.ends_with('/')) label_.pop_back();
}

Digest Address::identity() const {
  Hasher hasher;
  hasher.add(is_path() ? (fs::absolute(text_) / "").lexically_normal().native() : label_);
  if (scheme_ == "s3") {
    for (const char* name : {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE"})
      hasher.add(variable(name));
  }
  // A query may choose the file. One that is signed changes with time.
  const std::string query = text_.substr(std::min(text_.find('?'), text_.size()));
  if (fnmatch("*[?&]*@(sig|signature|token)=*", query.c_str(), FNM_EXTMATCH | FNM_CASEFOLD) != 0)
    hasher.add(query);
  return hasher.finish();
}

bool Address::is_store() const {
  std::error_code absent;
  return is_path() ? fs::is_directory(text_, absent)
                   : scheme_ == "s3" && !label_.ends_with(".cubinet");
}

}  // namespace cubinet
