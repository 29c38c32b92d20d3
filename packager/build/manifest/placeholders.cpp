#include "build/manifest/placeholders.hpp"

#include <algorithm>

#include "common/system/text.hpp"

namespace cubinet {
namespace {

// Calls `visit` with each stretch of plain text and the placeholder after it, which may be empty.
template <typename Visit>
void scan(std::string_view text, const Visit& visit) {
  size_t done = 0;
  for (size_t open = text.find('{'); open != std::string_view::npos;
       open = text.find('{', open + 1)) {
    const size_t close = text.find_first_of("{}", open + 1);
    if (close == std::string_view::npos || text[close] != '}') continue;
    const auto name = text.substr(open + 1, close - open - 1);
    const size_t dot = name.find('.');
    if (!is_identifier(name.substr(0, dot)) ||
        (dot != std::string_view::npos && !is_identifier(name.substr(dot + 1)))) {
      continue;
    }
    visit(text.substr(done, open - done), name);
    done = close + 1;
  }
  visit(text.substr(done), std::string_view());
}

}  // namespace

std::vector<std::string> placeholders(std::string_view text) {
  std::vector<std::string> names;
  scan(text, [&](std::string_view /*plain*/, std::string_view name) {
    if (!name.empty()) names.emplace_back(name);
  });
  return names;
}

std::string fill_in(std::string_view text, const std::vector<Param>& params) {
  std::string filled;
  scan(text, [&](std::string_view plain, std::string_view name) {
    filled += plain;
    const auto param = std::ranges::find(params, name, &Param::name);
    if (param != params.end()) filled += param->value;
  });
  return filled;
}

}  // namespace cubinet
