#pragma once

#include <string>

#include "format/digest.hpp"

namespace cubinet {

// Where recordings lie: a path, or an https://, s3:// or oci:// address. The text may hold a
// password or a signature, so messages and reports show only the label.
class Address {
 public:
  // Throws for a scheme that cubinet does not know.
  explicit Address(std::string text);

  const std::string& text() const { return text_; }
  const std::string& label() const { return label_; }
  // Equal for all ways to name one place, from any folder and with any signature.
  Digest identity() const;
  // Empty for a path.
  const std::string& scheme() const { return scheme_; }
  bool is_path() const { return scheme_.empty(); }
  // Whether it is a folder or a prefix, as opposed to one recording.
  bool is_store() const;

 private:
  std::string text_;
  std::string scheme_;
  std::string label_;
};

}  // namespace cubinet
