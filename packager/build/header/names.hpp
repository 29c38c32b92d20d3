// An archive's names may be any text. These make C++ of them.
#pragma once

#include <set>
#include <string>

namespace cubinet {

std::string string_literal(std::string_view text);

// Hands out identifiers that differ from each other and from the keywords.
class Identifiers {
 public:
  std::string add(std::string_view text);

 private:
  std::set<std::string> taken_;
};

}  // namespace cubinet
