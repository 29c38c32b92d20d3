#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cubinet {

// A PTX module, as a list of top-level statements. Thread-safe once made.
class PtxModule {
 public:
  // Throws if the text is not a whole module.
  explicit PtxModule(std::string text);
  PtxModule(const PtxModule&) = delete;

  uint32_t version() const { return version_; }  // 1000 * major + 10 * minor
  bool has_kernel(std::string_view name) const;
  bool has_debug_info() const;
  // The elements of a variable's initialiser. Trailing zeros may be missing.
  std::vector<std::string> initialiser(std::string_view variable) const;

  // Whether the kernel would have compiled the same with no others beside it. The optimiser looks
  // at all users of a function that it does not inline, and of a shared variable, and siblings
  // decide the order of template and function-local variables.
  bool is_independent(std::string_view kernel) const;

  // A module of the kernel and what it reaches. If the kernel is independent, nothing in it tells
  // which kernels it was compiled beside.
  std::string slice(std::string_view kernel) const;

  // The whole module, with these variables left uninitialised.
  std::string without_initialisers(const std::vector<std::string>& variables) const;

 private:
  struct Statement {
    enum class Kind : uint8_t { header, variable, prototype, function, alias, other };
    Kind kind = Kind::other;
    bool kernel = false;
    bool shared = false;
    bool external = false;
    std::string_view name;
    std::string_view text;
  };

  static std::optional<Statement> parse_statement(class PtxLexer& lexer);
  std::vector<size_t> references(const Statement& statement) const;
  std::vector<size_t> reached_from(std::string_view kernel) const;
  std::vector<size_t> ordered(std::vector<size_t> reached) const;
  const Statement* definition(std::string_view name) const;

  std::string text_;
  uint32_t version_ = 0;
  std::vector<Statement> statements_;
  std::multimap<std::string_view, size_t> by_name_;
};

}  // namespace cubinet
