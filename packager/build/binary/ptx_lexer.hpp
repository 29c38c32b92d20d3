#pragma once

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <string_view>

namespace cubinet {

struct PtxToken {
  enum class Kind : uint8_t { end, blank, comment, name, directive, number, string, punctuation };
  Kind kind = Kind::end;
  std::string_view text;

  bool is(std::string_view what) const { return text == what; }
};

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

// Splits PTX into tokens that, laid end to end, are the text again.
class PtxLexer {
 public:
  explicit PtxLexer(std::string_view text) : rest_(text) {}
  std::string_view rest() const { return rest_; }

  PtxToken next() {
    using Kind = PtxToken::Kind;
    if (rest_.empty()) return {Kind::end, rest_};
    const auto first = static_cast<unsigned char>(rest_[0]);
    if (std::isspace(first) != 0) return take(Kind::blank, rest_.find_first_not_of(" \t\r\n\f\v"));
    if (rest_.starts_with("//")) return take(Kind::comment, rest_.find('\n'));
    if (rest_.starts_with("/*")) return take(Kind::comment, past("*/", 2));
    if (rest_.starts_with("::")) return take(Kind::directive, word_end(2));
    if (first == '"') return take(Kind::string, past("\"", 1));
    if (first == '.') return take(Kind::directive, word_end(1));
    if (std::isdigit(first) != 0) return take(Kind::number, word_end(1));
    if (is_word(first) || first == '%') return take(Kind::name, word_end(1));
    return take(Kind::punctuation, 1);
  }

  // The next token that is not blank or a comment.
  PtxToken next_significant() {
    PtxToken token = next();
    while (token.kind == PtxToken::Kind::blank || token.kind == PtxToken::Kind::comment)
      token = next();
    return token;
  }

  // The rest of the line.
  std::string_view line() { return take(PtxToken::Kind::blank, rest_.find('\n')).text; }

 private:
  static bool is_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '$'; }

  size_t word_end(size_t from) const {
    return std::find_if_not(rest_.begin() + from, rest_.end(), is_word) - rest_.begin();
  }
  size_t past(std::string_view closer, size_t from) const {
    return std::min(rest_.find(closer, from), rest_.size()) + closer.size();
  }
  PtxToken take(PtxToken::Kind kind, size_t size) {
    const PtxToken token{kind, rest_.substr(0, size)};
    rest_.remove_prefix(token.text.size());
    return token;
  }

  std::string_view rest_;
};

}  // namespace cubinet
