#include "build/header/names.hpp"

#include <fmt/format.h>

#include "common/system/text.hpp"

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
    " TypedKernel main assert errno linux unix NULL EOF ";

}  // namespace

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

std::string Identifiers::add(std::string_view text) {
  std::string stem;
  for (const unsigned char c : text) stem += std::isalnum(c) != 0 ? static_cast<char>(c) : '_';
  if (!is_identifier(stem)) stem.insert(stem.begin(), '_');
  if (contains(kReserved, ' ' + stem + ' ')) stem += '_';
  std::string name = stem;
  for (int number = 2; !taken_.insert(name).second; ++number)
    name = fmt::format("{}_{}", stem, number);
  return name;
}

}  // namespace cubinet
