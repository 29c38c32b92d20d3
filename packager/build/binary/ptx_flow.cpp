#include "build/binary/ptx_flow.hpp"

#include <algorithm>

#include "build/binary/ptx_lexer.hpp"

namespace cubinet {
namespace {

using Token = PtxToken::Kind;

// Its result points into whatever its operands point into.
bool passes_address(std::string_view opcode) {
  return is_one_of(opcode, {"mov", "cvta", "cvt", "add", "sub", "mad", "and", "or", "selp"});
}

bool stores(std::string_view opcode) { return is_one_of(opcode, {"st", "atom", "red", "cp"}); }

// Apart from the address that it stores to.
bool only_reads(std::string_view opcode) {
  return is_one_of(opcode, {"ld", "ldu", "prefetch", "setp", "cp"});
}

// Reads up to the opcode of the next instruction, past labels, predicates and declarations.
PtxToken next_opcode(PtxLexer& lexer) {
  PtxToken token = lexer.next_significant();
  for (; token.kind != Token::end; token = lexer.next_significant()) {
    if (token.is(".loc")) {
      lexer.line();
    } else if (token.kind == Token::directive) {
      while (token.kind != Token::end && !token.is(";")) token = lexer.next_significant();
    } else if (token.is("@")) {
      if (lexer.next_significant().is("!")) lexer.next_significant();
    } else if (token.kind == Token::name && !PtxLexer(lexer).next_significant().is(":")) {
      break;
    }
  }
  return token;
}

}  // namespace

PtxFlow::PtxFlow(std::string_view function) {
  PtxLexer lexer(function.substr(std::min(function.find('{'), function.size())));
  for (PtxToken opcode = next_opcode(lexer); opcode.kind != Token::end;
       opcode = next_opcode(lexer)) {
    Instruction instruction{opcode.text};
    bool first = true;  // the first operand is the result, unless it is an address
    bool in_brackets = false;
    int depth = 0;
    for (PtxToken token = lexer.next_significant(); token.kind != Token::end && !token.is(";");
         token = lexer.next_significant()) {
      if (token.is("{") || token.is("(")) ++depth;
      if (token.is("}") || token.is(")")) --depth;
      if (token.is("[") || (token.is(",") && depth == 0)) first = false;
      if (token.is("[") || token.is("]")) in_brackets = token.is("[");
      if (token.kind != Token::name) continue;
      if (in_brackets && instruction.address.empty()) instruction.address = token.text;
      if (!opcode.is("call")) {
        (first ? instruction.results : instruction.operands).push_back(token.text);
      } else if (depth == 0) {
        callees_.push_back(token.text);
      }
    }
    instructions_.push_back(std::move(instruction));
  }
}

Access PtxFlow::follow(std::set<std::string_view> holders) const {
  const auto holds = [&](std::string_view name) { return holders.contains(name); };
  Access access = Access::read;
  for (size_t before = 0; before != holders.size();) {
    before = holders.size();
    for (const Instruction& each : instructions_) {
      if (stores(each.opcode) && holds(each.address)) return Access::written;
      if (only_reads(each.opcode) || std::ranges::none_of(each.operands, holds)) continue;
      if (passes_address(each.opcode)) {
        holders.insert(each.results.begin(), each.results.end());
      } else {
        access = Access::unknown;
      }
    }
  }
  return access;
}

Access PtxFlow::access_through(std::string_view parameter) const {
  std::set<std::string_view> holders;
  for (const Instruction& each : instructions_) {
    if (std::ranges::count(each.operands, parameter) == 0) continue;
    if (each.opcode != "ld") return Access::unknown;
    holders.insert(each.results.begin(), each.results.end());
  }
  return follow(std::move(holders));
}

bool PtxFlow::calls_only(const std::function<bool(std::string_view)>& known) const {
  std::set<std::string_view> traced;
  const auto is_traced = [&](std::string_view name) {
    return traced.contains(name) || known(name);
  };
  const auto gives_traced = [&](const Instruction& each) {
    // The last operand of selp is its condition.
    if (each.opcode == "selp" && !each.operands.empty())
      return std::all_of(each.operands.begin(), each.operands.end() - 1, is_traced);
    return (each.opcode == "ld" || passes_address(each.opcode)) &&
           std::ranges::any_of(each.operands, is_traced);
  };
  // A register counts only if every instruction that sets it does.
  for (size_t before = SIZE_MAX; before != traced.size();) {
    before = traced.size();
    std::set<std::string_view> some;
    std::set<std::string_view> spoilt;
    for (const Instruction& each : instructions_)
      (gives_traced(each) ? some : spoilt).insert(each.results.begin(), each.results.end());
    std::ranges::set_difference(some, spoilt, std::inserter(traced, traced.end()));
  }
  return std::ranges::all_of(
      callees_, [&](std::string_view callee) { return callee[0] != '%' || is_traced(callee); });
}

std::vector<std::string_view> PtxFlow::values() const {
  std::vector<std::string_view> names;
  for (const Instruction& each : instructions_)
    names.insert(names.end(), each.operands.begin(), each.operands.end());
  return names;
}

}  // namespace cubinet
