#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "build/binary/ptx_flow.hpp"

namespace cubinet {

// The compiler's own data, numbered by position in the module.
bool is_generated(std::string_view name);
// A symbol as the source spells it.
std::string demangled(std::string_view symbol);

// A variable in global memory that a kernel uses.
struct Global {
  std::string name;
  Access access = Access::read;
  static void fields(auto& s, auto& io) { io(s.name, s.access); }
};

// The kernels that are cut out together: one, or those of a manifest's `module`.
using Symbols = std::vector<std::string>;

// A PTX module, as a list of top-level statements. A batch of variants compiles to one module, and
// this cuts a module for each kernel out of it, and tells whether that equals what a compile of the
// kernel alone would give. Thread-safe once made.
class PtxModule {
 public:
  // Throws if the text is not a whole module.
  explicit PtxModule(std::string text);
  PtxModule(const PtxModule&) = delete;

  uint32_t version() const { return version_; }  // 1000 * major + 10 * minor
  bool defines(std::string_view name) const { return definition(name) != nullptr; }
  bool has_kernel(std::string_view name) const;
  // A function's definition, or nothing.
  std::string_view text_of(std::string_view name) const {
    return defines(name) ? definition(name)->text : "";
  }
  bool has_debug_info() const;
  // The elements of a variable's initialiser. Trailing zeros may be missing.
  std::vector<std::string> initialiser(std::string_view variable) const;

  // Whether the kernel would have compiled the same with no others beside it. The optimiser looks
  // at all users of a function that it does not inline, and of a shared variable, and siblings
  // decide the order of strings and of template and function-local variables. Only a kernel for
  // which this holds is cut from a batch; any other is compiled again by itself.
  bool is_independent(const Symbols& kernels) const;

  // The `extern __shared__` arrays that it uses. The first alignment that a batch declares for one
  // holds for all its kernels, so one whose declarations differ forces a compile alone.
  std::vector<std::string> dynamic_shared(const Symbols& kernels) const;
  std::vector<Global> globals(const Symbols& kernels) const;
  // Whether it calls through a pointer that may lead to a function which its slice does not hold.
  bool may_call_outside(const Symbols& kernels) const;

  // A module of the kernel and what it reaches. If the kernel is independent, nothing in it tells
  // which kernels it was compiled beside.
  std::string slice(const Symbols& kernels) const;

  // Whether it has the debug information of -G, which refers to every function and cannot be cut.
  bool describes_variables() const;
  // A slice that keeps the module's order, names and line information.
  std::string slice_with_lines(const Symbols& kernels) const;

  // The whole module, with these variables left uninitialised.
  std::string without_initialisers(const std::vector<std::string>& variables) const;

 private:
  struct Statement {
    enum class Kind : uint8_t { header, variable, prototype, function, alias, other };
    Kind kind = Kind::other;
    bool kernel = false;
    bool shared = false;
    bool global = false;
    bool external = false;
    std::string_view name;
    std::string_view text;
  };

  static std::optional<Statement> parse_statement(class PtxLexer& lexer);
  std::vector<size_t> references(const Statement& statement) const;
  std::vector<size_t> reached_from(const Symbols& kernels) const;
  bool has_several_strings(const std::vector<size_t>& reached) const;
  std::vector<size_t> ordered(std::vector<size_t> reached) const;
  Access access_to(size_t variable, const std::vector<size_t>& users) const;
  const Statement* definition(std::string_view name) const;

  std::string text_;
  uint32_t version_ = 0;
  std::vector<Statement> statements_;
  std::multimap<std::string_view, size_t> by_name_;
};

}  // namespace cubinet
