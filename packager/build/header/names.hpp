// An archive's names may be any text. These make C++ of them.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace cubinet {

std::string string_literal(std::string_view text);

struct CppName {
  std::string name;
  std::string alias;  // for a program in which the name is a macro; empty unless it looks like one
};

// Names for distinct texts, by which a program chooses among them. Where several texts would get
// one name, none does: each gains a digest of its text, which no other text can change, and a
// warning gives the result. A NUL in a text parts a kernel from its implementation.
std::vector<CppName> spell_apart(const std::vector<std::string>& texts);

// The identifiers in generated code that a macro could have.
std::set<std::string> names_in(std::string_view code);

// Hands out identifiers that differ from each other and from the keywords.
class Identifiers {
 public:
  std::string add(std::string_view text);

 private:
  std::set<std::string> taken_;
};

}  // namespace cubinet
