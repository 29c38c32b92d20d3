#include "build/binary/ptx_interface.hpp"

#include <cubinet.h>

#include <charconv>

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

struct PtxParameter {
  std::string_view name;
  uint32_t size = 0;
  uint32_t flags = 0;  // its kind of number, unless it is declared as plain bits or as an array
};

// Reads `(.param .u64 .ptr .align 16 a, .param .align 8 .b8 b[24])`, which may be absent.
std::vector<PtxParameter> parameters_at(PtxLexer lexer) {
  std::vector<PtxParameter> all;
  if (!lexer.next_significant().is("(")) return all;
  for (PtxToken token = lexer.next_significant(); token.kind != Token::end && !token.is(")");
       token = lexer.next_significant()) {
    if (token.is(".param")) all.emplace_back();
    if (all.empty()) continue;
    PtxParameter& parameter = all.back();
    if (token.kind == Token::name) parameter.name = token.text;
    if (token.is("[")) {
      parameter.size *= number(lexer.next_significant().text);
      parameter.flags = 0;
    }
    if (token.is(".ptr")) parameter.flags = CUBINET_ARGUMENT_INTEGER;
    if (token.is(".f32") || token.is(".f64")) parameter.flags = CUBINET_ARGUMENT_FLOAT;
    if (token.kind != Token::directive || token.text.size() <= 2) continue;
    const uint32_t bits = number(token.text.substr(2));
    if (contains("busf", token.text.substr(1, 1))) parameter.size += bits / 8;
    if (contains("us", token.text.substr(1, 1)) && bits > 0)
      parameter.flags = CUBINET_ARGUMENT_INTEGER;
  }
  return all;
}

std::vector<uint32_t> argument_sizes(const PtxLexer& lexer) {
  std::vector<uint32_t> sizes;
  for (const PtxParameter& parameter : parameters_at(lexer)) sizes.push_back(parameter.size);
  if (std::ranges::count(sizes, 0) > 0) stop("a kernel has an argument whose size cannot be read");
  return sizes;
}

}  // namespace

void add_argument_flags(Compiled& kernel, const PtxModule& module) {
  const std::string_view code = module.text_of(kernel.symbol);
  PtxLexer lexer(code);
  while (!lexer.rest().empty() && !lexer.next().is(kernel.symbol)) {
  }
  const std::vector<PtxParameter> parameters = parameters_at(lexer);
  const bool typed = kernel.argument_types.size() == kernel.argument_sizes.size();
  std::optional<PtxFlow> flow;
  std::vector<uint32_t> flags(kernel.argument_sizes.size());
  for (size_t i = 0; i < std::min(flags.size(), parameters.size()); ++i) {
    const PtxParameter& parameter = parameters[i];
    if (!typed) flags[i] = parameter.flags;
    const bool may_point =
        typed ? contains(kernel.argument_types[i], "*") : parameter.flags != CUBINET_ARGUMENT_FLOAT;
    if (!may_point || parameter.size != sizeof(uint64_t)) continue;
    if (!flow) flow.emplace(code);
    if (flow->access_through(parameter.name) == Access::read)
      flags[i] |= CUBINET_ARGUMENT_READ_ONLY;
  }
  if (std::ranges::any_of(flags, std::identity())) kernel.argument_flags = std::move(flags);
}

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
    add_argument_flags(binary.kernels.back(), module);
  }
  return binary;
}

}  // namespace cubinet
