#include "build/source/includes.hpp"

#include "build/source/directives.hpp"
#include "common/system/text.hpp"
#include "format/text.hpp"

namespace cubinet {
namespace {

void skip_blanks(std::string_view& text) {
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\f\v"), text.size()));
    if (!text.starts_with("/*")) return;
    const size_t end = text.find("*/", 2);
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 2);
  }
}

bool take(std::string_view& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  skip_blanks(text);
  return true;
}

}  // namespace

// Comments and strings are not told from code: a name too many costs nothing but a rebuild, and
// only if such a file exists.
std::vector<Include> scan_includes(std::string_view text) {
  const std::string joined = spliced(text);
  std::vector<Include> includes;
  for (size_t at = 0; (at = joined.find_first_of("#_", at)) != std::string::npos; ++at) {
    std::string_view rest = std::string_view(joined).substr(at);
    const bool query = take(rest, "__has_include");
    if (!query && !(take(rest, "#") && (take(rest, "include") || take(rest, "import")))) continue;
    const bool next = take(rest, "_next");
    if (query && !take(rest, "(")) continue;
    const bool quoted = rest.starts_with('"');
    if (!quoted && !rest.starts_with('<')) continue;
    const size_t end = rest.find_first_of(quoted ? "\"\n" : ">\n", 1);
    if (end == std::string_view::npos || end == 1 || rest[end] == '\n') continue;
    includes.push_back({std::string(rest.substr(1, end - 1)), quoted, next});
  }
  return includes;
}

std::string normalised(std::string text) {
  text.erase(0, text.size() - without_mark(text).size());
  replace_all(text, "\r\n", "\n");
  return text;
}

}  // namespace cubinet
