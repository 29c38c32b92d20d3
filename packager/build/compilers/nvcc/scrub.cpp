#include "build/compilers/nvcc/scrub.hpp"

#include <fmt/format.h>
#include <utility>

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include "build/binary/ptx_lexer.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

// Debug sections spell their strings as lists of byte values.
struct DebugBytes {
  std::string bytes;
  std::vector<std::string_view> spellings;  // of each, in the PTX
};

DebugBytes debug_bytes(std::string_view ptx) {
  DebugBytes found;
  PtxLexer lexer(ptx.substr(std::min(ptx.find(".debug_"), ptx.size())));
  for (PtxToken token = lexer.next(); token.kind != PtxToken::Kind::end; token = lexer.next()) {
    if (token.kind != PtxToken::Kind::number) continue;
    unsigned char value = 0;
    std::from_chars(token.text.data(), token.text.data() + token.text.size(), value);
    found.bytes += static_cast<char>(value);
    found.spellings.push_back(token.text);
  }
  return found;
}

// Offsets in those sections must not move, so `from` and `to` have one length.
void replace_in_debug_sections(std::string& ptx, const std::string& from, const std::string& to) {
  const auto [bytes, spellings] = debug_bytes(ptx);
  if (bytes.empty()) return;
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
  // The name of a function that was inlined is in the debug sections alone.
  const std::string names = ptx + debug_bytes(ptx).bytes;
  for (const std::string marker : {"_GLOBAL__N__", "_INTERNAL_"}) {
    std::set<std::string> hashes;
    for (size_t at = 0; (at = names.find(marker, at)) != std::string::npos;) {
      const std::string hash = names.substr(at += marker.size(), kHashLength + 1);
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
