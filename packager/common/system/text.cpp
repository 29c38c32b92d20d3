#include "common/system/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <regex>

namespace cubinet {
namespace {

bool is_word_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

}  // namespace

size_t edit_distance(std::string_view a, std::string_view b) {
  constexpr size_t kCompared = 100;
  a = a.substr(0, kCompared);
  b = b.substr(0, kCompared);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) pieces.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::string replaced;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(from, done)) != std::string::npos; done = at + from.size()) {
    replaced.append(text, done, at - done).append(to);
  }
  if (done != 0) text = replaced.append(text, done);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, is_word_character);
}

bool is_shell_safe(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return is_word_character(c) || contains("=+,.:/@%-", {&c, 1});
  });
}

std::string shell_quote(std::string_view text) {
  std::string quoted(text);
  if (is_shell_safe(text)) return quoted;
  replace_all(quoted, "'", R"('\'')");
  return "'" + quoted + "'";
}

std::string suggestion(std::string_view wrong, const std::vector<std::string>& names) {
  const auto nearest = std::ranges::min_element(
      names, {}, [&](const std::string& name) { return edit_distance(wrong, name); });
  return nearest == names.end() ? "" : fmt::format(" Did you mean '{}'?", *nearest);
}

std::string counted(uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGT";
  for (; value >= 1024 && unit[1] != '\0'; ++unit) value /= 1024;
  return fmt::format("{:.1f} {}iB", value, *unit);
}

std::optional<uint64_t> parse_size(const std::string& text) {
  static const std::regex pattern(R"((\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?)", std::regex::icase);
  std::smatch parts;
  if (text.size() > 32 || !std::regex_match(text, parts, pattern)) return std::nullopt;
  const size_t power =
      parts[2].matched ? std::string_view("kmgt").find(std::tolower(*parts[2].first)) + 1 : 0;
  return static_cast<uint64_t>(
      std::round(std::min(std::stod(parts[1]) * std::pow(1024, power), 1e19)));
}

}  // namespace cubinet
