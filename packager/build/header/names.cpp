#include "build/header/names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "format/digest.hpp"

namespace cubinet {
namespace {

// With the names that the header itself uses, and some that are commonly macros.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename union unsigned using virtual void "
    "volatile"
    " wchar_t while xor xor_eq cubinet cubinet_device cubinet_params cubinet_set cubinet_types std"
    " TypedKernel main assert errno linux unix NULL EOF defined typeof __int128 _Pragma ";

std::string plain_name(std::string_view text) {
  std::string name;
  for (const unsigned char c : text) name += std::isalnum(c) != 0 ? static_cast<char>(c) : '_';
  if (!is_identifier(name)) name.insert(name.begin(), '_');
  const bool compilers = name.starts_with("__") && name.ends_with("__");  // such as __LINE__
  return compilers || contains(kReserved, ' ' + name + ' ') ? name + '_' : name;
}

}  // namespace

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

std::vector<CppName> spell_apart(const std::vector<std::string>& texts) {
  std::map<std::string, int> uses;
  for (const std::string& text : texts) ++uses[plain_name(text)];
  std::vector<CppName> names;
  for (std::string text : texts) {
    std::string name = plain_name(text);
    if (uses[name] > 1) {
      const std::string shared = name;
      name += '_' + to_hex(digest_of(text)).substr(0, 8);
      std::ranges::replace(text, '\0', '/');
      warn(fmt::format("'{}' is {} in the header, since {} could mean another too", text, name,
                       shared));
    }
    const bool like_macro = std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
    names.push_back({name, like_macro && !uses.contains(name + '_') ? name + '_' : ""});
  }
  return names;
}

std::set<std::string> names_in(std::string_view code) {
  std::set<std::string> names;
  bool quoted = false;  // string_literal() leaves no quotation mark within a string
  std::string word;
  for (const char c : std::string(code) + ' ') {
    if (!quoted && is_word(c)) {
      word += c;
      continue;
    }
    if (is_identifier(word) && !contains(kReserved, ' ' + word + ' ')) names.insert(word);
    word.clear();
    quoted ^= c == '"';
  }
  return names;
}

std::string Identifiers::add(std::string_view text) {
  const std::string stem = plain_name(text);
  std::string name = stem;
  for (int number = 2; !taken_.insert(name).second; ++number)
    name = fmt::format("{}_{}", stem, number);
  return name;
}

}  // namespace cubinet
