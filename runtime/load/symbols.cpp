#include "load/symbols.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace cubinet {
namespace {

bool is_symbol_character(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::string source_spelling(std::string name) {
  std::erase(name, ' ');
  // nvcc puts static variables in a namespace of its own, _INTERNAL_ and a hash.
  for (const std::string_view scope : {"(anonymousnamespace)", "_INTERNAL_"}) {
    for (size_t at = 0; (at = name.find(scope)) != std::string::npos;) {
      const size_t end = name.find("::", at);
      if (end == std::string::npos) break;
      name.erase(at, end + 2 - at);
    }
  }
  return name.starts_with("::") ? name.substr(2) : name;
}

}  // namespace

// Both kinds of module hold their symbols as plain text, so neither is parsed. The driver has the
// last word on whether a name found here is a variable.
std::set<std::string> symbols_named(std::string_view name, std::string_view code) {
  const std::string wanted = source_spelling(std::string(name));
  std::set<std::string> found;
  for (size_t at = 0; (at = code.find("_Z", at)) != std::string_view::npos;) {
    const std::string symbol(code.begin() + at,
                             std::find_if_not(code.begin() + at, code.end(), is_symbol_character));
    at += symbol.size();
    const std::unique_ptr<char, void (*)(void*)> plain(
        abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
    if (plain && source_spelling(plain.get()) == wanted) found.insert(symbol);
  }
  return found;
}

}  // namespace cubinet
