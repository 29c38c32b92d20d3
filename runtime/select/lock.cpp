#include "select/lock.hpp"

#include <charconv>
#include <sstream>

#include "format/error.hpp"
#include "format/text.hpp"

namespace cubinet {
namespace {

constexpr int kPlainFormat = 1;
constexpr int kTrustingFormat = 2;
constexpr std::string_view kExternalField = "external=";

std::string escape(std::string_view text) {
  if (text.empty()) return "-";
  std::string escaped;
  for (const unsigned char c : text) {
    if (c <= ' ' || c >= 0x7f || c == '%' || text == "-") {
      constexpr std::string_view kDigits = "0123456789abcdef";
      escaped += {'%', kDigits[c >> 4], kDigits[c & 15]};
    } else {
      escaped += static_cast<char>(c);
    }
  }
  return escaped;
}

std::string unescape(std::string_view text) {
  if (text == "-") return {};
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char c = text[i];
    if (c == '%' && i + 2 < text.size()) {
      std::from_chars(&text[i + 1], text.data() + i + 3, c, 16);
      i += 2;
    }
    plain += static_cast<char>(c);
  }
  return plain;
}

// Lines may end in LF, CR LF or CR.
std::string with_line_feeds(std::string_view text) {
  std::string fed;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") fed += text[i] == '\r' ? '\n' : text[i];
  }
  return fed;
}

[[noreturn]] void malformed(int line) {
  fail(CUBINET_INVALID_ARGUMENT, "line ", line,
       " of the lock is malformed; write the lock again with `cubinet lock`");
}

[[noreturn]] void repeated(int line) {
  fail(CUBINET_INVALID_ARGUMENT, "line ", line,
       " of the lock repeats an earlier one, as after a merge conflict; run `cubinet lock` again");
}

}  // namespace

Lock Lock::parse(std::string_view text) {
  std::istringstream lines(with_line_feeds(without_mark(text)));
  std::string kind;
  int format = 0;
  if (!(lines >> kind >> format) || kind != "cubinet-lock") {
    fail(CUBINET_INVALID_ARGUMENT,
         "the lock does not start with 'cubinet-lock'; give the text that `cubinet lock` writes");
  }
  if (format != kPlainFormat && format != kTrustingFormat) {
    fail(CUBINET_UNKNOWN_FORMAT, "the lock has format version ", format,
         ", and this cubinet reads 1 and 2; upgrade cubinet");
  }
  Lock lock;
  // The rest of the first line is no record. A lock whose line ends were lost thus has no set and
  // is malformed, where it would otherwise have no kernels and make every artifact look stale.
  std::string line;
  std::getline(lines, line);
  for (int number = 2; std::getline(lines, line); ++number) {
    std::istringstream fields(line);
    std::string first;
    std::string second;
    if (!(fields >> kind)) continue;
    if (kind == "trust") {
      fields >> first;
      const auto key = from_hex(first);
      if (!key || format != kTrustingFormat) malformed(number);
      lock.trusted.push_back(*key);
    }
    if (kind != "set" && kind != "kernel") continue;
    if (!(fields >> first >> second)) malformed(number);
    if (kind == "set") {
      if (!lock.name.empty()) repeated(number);
      lock.name = unescape(first);
      lock.version = unescape(second);
      continue;
    }
    std::string rule;
    std::string hex;
    std::string extra;
    fields >> rule >> hex >> extra;
    const auto supports = TargetRule::parse(rule);
    const auto fingerprint = from_hex(hex);
    if (!supports || !fingerprint) malformed(number);
    const std::pair key(unescape(first), unescape(second));
    Item item{*supports, *fingerprint};
    if (extra.starts_with(kExternalField)) {
      item.external = from_hex(extra.substr(kExternalField.size()));
      if (!item.external) malformed(number);
    }
    if (!lock.items.try_emplace(key, item).second) repeated(number);
  }
  if (lock.name.empty()) malformed(2);
  if (format == kTrustingFormat && lock.trusted.empty()) malformed(3);
  return lock;
}

std::string Lock::text() const {
  std::string text = concat("cubinet-lock ", trusted.empty() ? kPlainFormat : kTrustingFormat,
                            "\nset ", escape(name), ' ', escape(version), '\n');
  for (const PublicKey& key : trusted) text += concat("trust ", to_hex(key), '\n');
  for (const auto& [key, item] : items) {
    text += concat("kernel ", escape(key.first), ' ', escape(key.second), ' ', item.supports.text(),
                   ' ', to_hex(item.fingerprint));
    if (item.external) text += concat(' ', kExternalField, to_hex(*item.external));
    text += '\n';
  }
  return text;
}

}  // namespace cubinet
