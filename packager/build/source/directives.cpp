#include "build/source/directives.hpp"

#include <algorithm>
#include <optional>

#include "common/system/text.hpp"
#include "format/text.hpp"

namespace cubinet {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kBlanks = " \t\f\v\r";

bool is_path_character(char c) { return is_word(c) || c == '.' || c == '/'; }

std::string_view trimmed(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

size_t past(std::string_view text, std::string_view closer, size_t from) {
  const size_t at = text.find(closer, from);
  return at == kNone ? text.size() : at + closer.size();
}

// The end of the string or character that opens at `start`. A quote that its line does not close,
// as in a digit separator or an #error, stands alone.
size_t literal_end(std::string_view text, size_t start) {
  if (text[start] == '"' && start > 0 && text[start - 1] == 'R') {
    const size_t open = text.find_first_of("( \n\"", start + 1);
    if (open != kNone && text[open] == '(')
      return past(text, ')' + std::string(text.substr(start + 1, open - start - 1)) + '"', open);
  }
  for (size_t i = start + 1; i < text.size() && text[i] != '\n'; i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == text[start]) return i + 1;
  }
  return start + 1;
}

std::string without_comments(std::string_view text) {
  std::string code;
  for (size_t at = 0; at < text.size();) {
    size_t end = at + 1;
    if (text[at] == '/' && text.substr(at, 2) == "//") {
      end = std::min(text.find('\n', at), text.size());
    } else if (text[at] == '/' && text.substr(at, 2) == "/*") {
      end = past(text, "*/", at + 2);
      code += ' ';
    } else if (text[at] == '"' || text[at] == '\'') {
      end = literal_end(text, at);
      code += text.substr(at, end - at);
    } else {
      code += text[at];
    }
    at = end;
  }
  return code;
}

// Takes the directive's name off the line. Null if the line can give no file's name.
std::optional<Literal::Place> take_directive(std::string_view& line) {
  line = trimmed(line);
  if (!line.starts_with('#') && !line.starts_with("%:")) return std::nullopt;
  line = trimmed(line.substr(line[0] == '#' ? 1 : 2));
  const std::string_view name(line.begin(), std::ranges::find_if_not(line, is_word));
  line = trimmed(line.substr(name.size()));
  if (name == "define") return Literal::Place::definition;
  if (name == "if" || name == "elif") return Literal::Place::condition;
  if (name.starts_with("include") || name == "import" || name == "embed" ||
      (name == "pragma" && contains(line, "dependency"))) {
    return Literal::Place::include;
  }
  return std::nullopt;
}

// Tells a piece of a path from an ellipsis, a number, a division and a member's name.
bool is_outside_path(std::string_view word, char before) {
  if (contains(word, "...") || word.size() < 2) return false;
  if (contains(word, "..") || contains(word, "/.")) return true;
  if (before == ')' || before == ']' || std::isdigit(static_cast<unsigned char>(word[1])) != 0)
    return false;
  return word[0] == '/' || (word[0] == '.' && word.find_first_of("./", 1) != kNone);
}

void scan_line(std::string_view line, Literal::Place place, Directives& found) {
  for (size_t at = 0; at < line.size();) {
    size_t end = at + 1;
    if (line[at] == '"') {
      end = literal_end(line, at);
      if (end - at > 2)
        found.literals.push_back({std::string(line.substr(at + 1, end - at - 2)), true, place});
    } else if (line[at] == '\'') {
      end = literal_end(line, at);
    } else if (line[at] == '<') {
      const size_t close = line.find('>', at);
      if (close != kNone && close > at + 1)
        found.literals.push_back({std::string(line.substr(at + 1, close - at - 1)), false, place});
      // Anywhere but straight after #include, macros may be expanded between the brackets.
      if (close != kNone && at == 0 && place == Literal::Place::include) end = close + 1;
    } else if (is_path_character(line[at])) {
      end = std::find_if_not(line.begin() + at, line.end(), is_path_character) - line.begin();
      const std::string_view word = line.substr(at, end - at);
      found.computes_outside_path |= is_outside_path(word, at == 0 ? ' ' : line[at - 1]);
      const std::string_view rest = trimmed(line.substr(end));
      if (word.starts_with("__has_include") && rest.starts_with('(')) {
        const std::string_view operand = trimmed(rest.substr(1));
        found.computes_query |= !operand.starts_with('"') && !operand.starts_with('<');
      }
    }
    at = end;
  }
}

}  // namespace

Directives scan_directives(std::string_view text) {
  Directives found;
  for (const std::string& whole : split(without_comments(spliced(without_mark(text))), "\r\n")) {
    std::string_view line = whole;
    if (const auto place = take_directive(line)) scan_line(line, *place, found);
  }
  return found;
}

bool leaves_listing(std::string_view name) {
  return name.starts_with('/') || std::ranges::any_of(split(name, "/"), [](const auto& part) {
           return part[0] == '.' && part != ".";
         });
}

// Compilers allow blanks between the backslash and the line's end.
std::string spliced(std::string_view text) {
  std::string joined;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find('\\', at)) != kNone; ++at) {
    const size_t end = text.find_first_not_of(kBlanks, at + 1);
    if (end == kNone || text[end] != '\n') continue;
    joined += text.substr(copied, at - copied);
    copied = end + 1;
  }
  return joined += text.substr(copied);
}

}  // namespace cubinet
