// The digest of a file as cubinet wrote it, kept in an extended attribute. It tells an earlier
// output from one that has been edited since, and leaves no extra file in the user's folder.
#pragma once

#include <sodium.h>

#include <string_view>

#include "common/system/files.hpp"
#include "format/digest.hpp"

namespace cubinet {

class Checksum {
 public:
  Checksum();
  void add(std::string_view bytes);
  // Does nothing on a file system without extended attributes.
  void put_on(int descriptor);

  // Whether the file has a checksum, and still matches it.
  static bool holds_for(const fs::path& path);

 private:
  Digest finish();

  crypto_generichash_state state_{};
};

}  // namespace cubinet
