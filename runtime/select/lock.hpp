// A lock is text, one record a line, with fields separated by spaces:
//
//   cubinet-lock 1
//   set <name> <version>
//   kernel <name> <implementation> <target rule> <fingerprint> [external=<digest>]
//
// Names and versions are percent-encoded, and "-" stands for an empty one. Lines of other kinds,
// and fields past these, are ignored.
//
// A lock that trusts keys has a line "trust <key>" for each, and starts with "cubinet-lock 2".
// Earlier releases would pass over those lines and accept any archive, so they must refuse it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/signature.hpp"
#include "select/target.hpp"

namespace cubinet {

struct Lock {
  struct Item {
    TargetRule supports;
    Digest fingerprint{};
    std::optional<Digest> external;  // as Entry has it
  };

  std::string name;
  std::string version;                                        // for messages only
  std::map<std::pair<std::string, std::string>, Item> items;  // by kernel and implementation
  std::vector<PublicKey> trusted;  // if there are any, archives need a signature by one of them

  static Lock parse(std::string_view text);
  std::string text() const;
};

}  // namespace cubinet
