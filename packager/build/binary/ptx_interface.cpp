#include "build/binary/ptx_interface.hpp"

#include <charconv>

#include "build/binary/ptx.hpp"
#include "build/binary/ptx_lexer.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "format/text.hpp"

namespace cubinet {
namespace {

using Token = PtxToken::Kind;

// 0 if the text is not a number.
uint32_t number(std::string_view text) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? value : 0;
}

// Reads `(.param .u64 .ptr .align 16 a, .param .align 8 .b8 b[24])`, which may be absent.
std::vector<uint32_t> argument_sizes(PtxLexer lexer) {
  std::vector<uint32_t> sizes;
  if (!lexer.next_significant().is("(")) return sizes;
  for (PtxToken token = lexer.next_significant(); token.kind != Token::end && !token.is(")");
       token = lexer.next_significant()) {
    if (token.is(".param")) sizes.push_back(0);
    if (sizes.empty()) continue;
    if (token.is("[")) sizes.back() *= number(lexer.next_significant().text);
    if (token.kind == Token::directive && token.text.size() > 2 &&
        contains("busf", token.text.substr(1, 1))) {
      sizes.back() += number(token.text.substr(2)) / 8;
    }
  }
  if (std::ranges::count(sizes, 0) > 0) stop("a kernel has an argument whose size cannot be read");
  return sizes;
}

}  // namespace

Binary describe_ptx(std::string_view text) {
  // NVRTC's output is often saved with its terminator.
  text = without_mark(text.substr(0, text.find_last_not_of('\0') + 1));
  const PtxModule module{std::string(text)};
  std::optional<Target> target;
  bool debug = false;
  std::map<std::string_view, std::vector<uint32_t>> kernels;
  PtxLexer lexer(text);
  for (PtxToken token = lexer.next(); token.kind != Token::end; token = lexer.next()) {
    if (token.is(".target") && !target) {
      target = Target::parse(lexer.next_significant().text);
      debug = contains(lexer.line(), ", debug");
    } else if (token.is(".entry")) {
      const std::string_view symbol = lexer.next_significant().text;
      if (module.has_kernel(symbol)) kernels[symbol] = argument_sizes(lexer);
    }
  }
  if (!target) stop("PTX that names no target");
  target->ptx = true;
  Binary binary{*target, {}};
  for (auto& [symbol, sizes] : kernels) {
    binary.kernels.push_back({.symbol = std::string(symbol),
                              .argument_sizes = std::move(sizes),
                              .ptx_version = module.version(),
                              .debug = debug});
  }
  return binary;
}

}  // namespace cubinet
