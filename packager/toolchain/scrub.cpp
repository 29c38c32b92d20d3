#include "toolchain/scrub.hpp"

#include <fmt/format.h>
#include <utility>

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include "system/text.hpp"
#include "toolchain/ptx_lexer.hpp"

namespace cubinet {
namespace {

// Debug sections spell their strings as lists of byte values, with offsets that must not move: so
// `from` and `to` have one length.
void replace_in_debug_sections(std::string& ptx, const std::string& from, const std::string& to) {
  const size_t start = ptx.find(".debug_");
  if (start == std::string::npos) return;
  std::string bytes;
  std::vector<std::string_view> spellings;
  PtxLexer lexer(std::string_view(ptx).substr(start));
  for (PtxToken token = lexer.next(); token.kind != PtxToken::Kind::end; token = lexer.next()) {
    if (token.kind != PtxToken::Kind::number) continue;
    unsigned char value = 0;
    std::from_chars(token.text.data(), token.text.data() + token.text.size(), value);
    bytes += static_cast<char>(value);
    spellings.push_back(token.text);
  }
  std::string replaced;
  const char* copied = ptx.data();
  for (size_t at = 0; (at = bytes.find(from, at)) != std::string::npos;) {
    for (const unsigned char value : to) {
      const std::string_view spelling = spellings[at++];
      replaced.append(copied, spelling.data()).append(std::to_string(value));
      copied = spelling.data() + spelling.size();
    }
  }
  ptx = replaced.append(copied, std::as_const(ptx).data() + ptx.size());
}

}  // namespace

void scrub_path_hashes(std::string& ptx) {
  constexpr size_t kHashLength = 8;
  for (const std::string marker : {"_GLOBAL__N__", "_INTERNAL_"}) {
    std::set<std::string> hashes;
    for (size_t at = 0; (at = ptx.find(marker, at)) != std::string::npos;) {
      const std::string hash = ptx.substr(at += marker.size(), kHashLength + 1);
      if (hash.find_first_not_of("0123456789abcdef") == kHashLength && hash.ends_with('_')) {
        hashes.insert(hash);
      }
    }
    const std::string zeros = marker + std::string(kHashLength, '0') + '_';
    for (const std::string& hash : hashes) {
      replace_all(ptx, marker + hash, zeros);
      replace_in_debug_sections(ptx, marker + hash, zeros);
    }
  }
}

std::string ascii_name(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > '~' || c == '"' || c == '\\'; }, '_');
  return name;
}

void scrub_debug_paths(std::string& ptx, const std::string& folder,
                       const std::function<std::string(const std::string&)>& rename) {
  replace_in_debug_sections(ptx, folder, '.' + std::string(folder.size() - 1, '/'));
  std::string scrubbed;
  PtxLexer lexer(ptx);
  for (PtxToken token = lexer.next(); token.kind != PtxToken::Kind::end; token = lexer.next()) {
    scrubbed += token.text;
    if (!token.is(".file")) continue;
    const std::string_view number = lexer.next_significant().text;
    const std::string_view quoted = lexer.next_significant().text;
    lexer.line();
    std::string name(quoted.substr(std::min<size_t>(1, quoted.size()), quoted.size() - 2));
    if (name.starts_with(folder + '/')) name.erase(0, folder.size() + 1);
    name = ascii_name(rename(name));
    scrubbed += fmt::format(" {} \"{}\"", number, name);
  }
  ptx = std::move(scrubbed);
}

}  // namespace cubinet
