#include "build/binary/ptx.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <memory>
#include <set>
#include <sstream>

#include "build/binary/ptx_lexer.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

using Token = PtxToken::Kind;

[[noreturn]] void malformed() { stop("not a whole PTX module"); }

// Where a variable stands in a module depends on who used it first, unless the source fixes it.
// A kernel compiled alone has them in this order, except that the instantiated ones may be
// anywhere.
enum class Placement : uint8_t { by_source, instantiated, string, library };

Placement placement_of(std::string_view name) {
  // A literal, or the function's name that assert prints.
  if (contains(name, "$str") || name.starts_with("__unnamed_")) return Placement::string;
  if (name.starts_with("__cudart_")) return Placement::library;
  if (is_generated(name) || name.starts_with("_ZZ")) return Placement::instantiated;
  if (!name.starts_with("_Z")) return Placement::by_source;
  const std::string plain = demangled(name);
  return plain != name && !contains(plain, "<") ? Placement::by_source : Placement::instantiated;
}

// Copies statements without their comments, renumbering what the compiler numbered.
class Writer {
 public:
  void rename(std::string_view name, std::string_view stem) {
    names_.try_emplace(name, fmt::format("{}{}", stem, names_.size()));
  }

  void copy(std::string_view statement) {
    find_numbered(statement);
    PtxLexer lexer(statement);
    for (PtxToken token = lexer.next(); token.kind != Token::end; token = lexer.next()) {
      if (token.kind == Token::blank || token.kind == Token::comment) {
        separate(contains(token.text, "\n") ? '\n' : ' ');
      } else if (const auto renamed = names_.find(token.text); renamed != names_.end()) {
        text += renamed->second;
      } else {
        text += token.text;
      }
    }
    separate('\n');
  }

  std::string text;

 private:
  void find_numbered(std::string_view statement) {
    PtxLexer lexer(statement);
    PtxToken previous;
    for (PtxToken token = lexer.next_significant(); token.kind != Token::end;
         previous = token, token = lexer.next_significant()) {
      if (token.text.starts_with("__local_depot")) rename(token.text, "__local_depot");
      const bool label = token.is(":") && previous.kind == Token::name;
      if (label && previous.text.find_first_of("0123456789") != std::string_view::npos) {
        rename(previous.text, "$L__");
      }
    }
  }

  void separate(char blank) {
    if (text.ends_with(' ')) text.pop_back();
    if (!text.ends_with('\n')) text += blank;
  }

  std::map<std::string_view, std::string> names_;
};

// The labelled strings of a .debug_str section that `code` refers to.
std::string used_strings(std::string_view section, std::string_view code) {
  std::set<std::string_view> names;
  PtxLexer words(code);
  for (PtxToken token = words.next(); token.kind != Token::end; token = words.next()) {
    if (token.text.starts_with('$')) names.insert(token.text);
  }
  std::string kept;
  bool keeping = true;
  PtxLexer lexer(section);
  for (PtxToken token = lexer.next(); token.kind != Token::end; token = lexer.next()) {
    if (token.kind == Token::name || token.is("}"))
      keeping = token.is("}") || names.contains(token.text);
    if (keeping) kept += token.text;
  }
  return kept;
}

}  // namespace

bool is_generated(std::string_view name) {
  return contains(name, "$") || name.starts_with("__unnamed_");
}

std::string demangled(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return std::string(symbol);
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(std::string(symbol).c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : std::string(symbol);
}

std::optional<PtxModule::Statement> PtxModule::parse_statement(PtxLexer& lexer) {
  using Kind = Statement::Kind;
  PtxToken token = lexer.next_significant();
  if (token.kind == Token::end) return std::nullopt;
  const char* const start = token.text.data();
  Statement statement;
  const auto finish = [&](Kind kind) {
    statement.kind = kind;
    statement.text = {start, lexer.rest().data()};
    return statement;
  };
  if (is_one_of(token.text, {".version", ".target", ".address_size", ".file"})) {
    lexer.line();
    return finish(token.is(".file") ? Kind::other : Kind::header);
  }
  const std::string_view first = token.text;
  bool callable = false;
  int depth = 0;
  for (PtxToken previous; token.kind != Token::end;
       previous = token, token = lexer.next_significant()) {
    if (token.is("(") || token.is("{")) ++depth;
    if ((token.is(")") || token.is("}")) && --depth < 0) break;
    if (depth > 0) continue;
    if (statement.name.empty()) {
      statement.kernel |= token.is(".entry");
      statement.shared |= token.is(".shared");
      statement.global |= token.is(".global");
      statement.external |= token.is(".extern");
      callable |= statement.kernel || token.is(".func");
      if (token.kind == Token::name) statement.name = token.text;
    }
    if (token.is("}") && callable) return finish(Kind::function);
    if (token.is("}") && first == ".section") return finish(Kind::other);
    // A .pragma may stand between a function's parameters and its body.
    if (!token.is(";") || (callable && previous.kind == Token::string)) continue;
    if (first == ".pragma") return finish(Kind::header);
    return finish(first == ".alias" ? Kind::alias : callable ? Kind::prototype : Kind::variable);
  }
  malformed();
}

PtxModule::PtxModule(std::string text) : text_(std::move(text)) {
  PtxLexer lexer(text_);
  while (const auto statement = parse_statement(lexer)) {
    if (!statement->name.empty()) by_name_.emplace(statement->name, statements_.size());
    statements_.push_back(*statement);
  }
  if (statements_.empty()) malformed();
  std::istringstream words{std::string(statements_[0].text)};
  std::string directive;
  uint32_t major = 0;
  uint32_t minor = 0;
  char dot = 0;
  if (!(words >> directive >> major >> dot >> minor) || directive != ".version") malformed();
  version_ = 1000 * major + 10 * minor;
}

const PtxModule::Statement* PtxModule::definition(std::string_view name) const {
  for (auto [at, end] = by_name_.equal_range(name); at != end; ++at) {
    if (statements_[at->second].kind != Statement::Kind::prototype) return &statements_[at->second];
  }
  return nullptr;
}

bool PtxModule::has_kernel(std::string_view name) const {
  const Statement* found = definition(name);
  return found != nullptr && found->kernel;
}

bool PtxModule::has_debug_info() const {
  return std::ranges::any_of(statements_,
                             [](const Statement& s) { return s.text.starts_with(".file"); });
}

std::vector<std::string> PtxModule::initialiser(std::string_view variable) const {
  const Statement* found = definition(variable);
  if (found == nullptr) malformed();
  return split(found->text.substr(std::min(found->text.find('='), found->text.size())),
               "={},; \t\r\n");
}

std::vector<size_t> PtxModule::references(const Statement& statement) const {
  std::vector<size_t> found;
  PtxLexer lexer(statement.text);
  for (PtxToken token = lexer.next(); token.kind != Token::end; token = lexer.next()) {
    if (token.kind != Token::name || token.text[0] == '%' || token.text == statement.name) continue;
    // An instruction may be spelt like a variable, but a suffix follows it.
    if (lexer.rest().starts_with('.')) continue;
    for (auto [at, end] = by_name_.equal_range(token.text); at != end; ++at)
      found.push_back(at->second);
  }
  return found;
}

// In order of first use, starting with the kernels.
std::vector<size_t> PtxModule::reached_from(const Symbols& kernels) const {
  std::vector<size_t> reached;
  std::set<size_t> seen;
  for (const std::string& kernel : kernels) {
    if (!has_kernel(kernel)) malformed();
    const size_t index = definition(kernel) - statements_.data();
    if (seen.insert(index).second) reached.push_back(index);
  }
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const size_t next : references(statements_[reached[i]])) {
      if (seen.insert(next).second) reached.push_back(next);
    }
  }
  return reached;
}

// The names of a kernel's strings are numbered across the module, and ptxas lays out their
// addresses in an order that depends on those names.
bool PtxModule::has_several_strings(const std::vector<size_t>& reached) const {
  return std::ranges::count_if(reached, [&](size_t index) {
           return placement_of(statements_[index].name) == Placement::string;
         }) > 1;
}

bool PtxModule::is_independent(const Symbols& kernels) const {
  const std::vector<size_t> reached = reached_from(kernels);
  if (has_several_strings(reached)) return false;
  size_t variables = 0;
  std::map<Placement, size_t> placed;
  for (const size_t index : reached) {
    const Statement& statement = statements_[index];
    if (statement.kind == Statement::Kind::function && statement.name != kernels[0]) return false;
    if (statement.shared && !statement.external) return false;
    if (statement.kind != Statement::Kind::variable || statement.shared) continue;
    ++variables;
    ++placed[placement_of(statement.name)];
  }
  return variables < 2 || (placed[Placement::instantiated] == 0 && placed[Placement::library] < 2);
}

// The order that the statements would have if the kernel were compiled alone.
std::vector<size_t> PtxModule::ordered(std::vector<size_t> reached) const {
  std::ranges::stable_sort(reached, {}, [&](size_t index) {
    const Statement& statement = statements_[index];
    // Prototypes keep the order of first use, and functions the module's.
    const bool variable = statement.kind == Statement::Kind::variable;
    const bool prototype = statement.kind == Statement::Kind::prototype;
    const Placement placement = variable ? placement_of(statement.name) : Placement::by_source;
    const int stage = prototype ? 0 : variable ? 1 : 2;
    return std::tuple(stage, placement, prototype || placement != Placement::by_source ? 0 : index);
  });
  // A variable must follow those that its initialiser names.
  std::vector<size_t> order;
  std::set<size_t> opened;
  std::vector<std::pair<size_t, bool>> stack;  // with whether what it names has been placed
  for (auto at = reached.rbegin(); at != reached.rend(); ++at) stack.emplace_back(*at, false);
  while (!stack.empty()) {
    const auto [index, ready] = stack.back();
    stack.pop_back();
    if (ready) order.push_back(index);
    if (ready || !opened.insert(index).second) continue;
    stack.emplace_back(index, true);
    if (statements_[index].kind != Statement::Kind::variable) continue;
    for (const size_t named : references(statements_[index])) {
      if (statements_[named].kind == Statement::Kind::variable) stack.emplace_back(named, false);
    }
  }
  return order;
}

std::string PtxModule::slice(const Symbols& kernels) const {
  std::vector<size_t> order = reached_from(kernels);
  if (is_independent(kernels)) {
    order = ordered(std::move(order));
  } else {
    std::ranges::sort(order);
  }
  Writer writer;
  for (const Statement& statement : statements_) {
    if (statement.kind == Statement::Kind::header) writer.copy(statement.text);
  }
  const bool renames = !has_several_strings(order);
  for (const size_t index : order) {
    const Statement& statement = statements_[index];
    if (renames && statement.kind == Statement::Kind::variable && is_generated(statement.name)) {
      writer.rename(statement.name, "$data$");
    }
  }
  for (const size_t index : order) writer.copy(statements_[index].text);
  return std::move(writer.text);
}

bool PtxModule::describes_variables() const {
  return std::ranges::any_of(statements_, [](const Statement& statement) {
    return statement.kind == Statement::Kind::other &&
           contains(statement.text.substr(0, statement.text.find('{')), ".debug_info");
  });
}

std::string PtxModule::slice_with_lines(const Symbols& kernels) const {
  const std::vector<size_t> reached = reached_from(kernels);
  const std::set<size_t> kept(reached.begin(), reached.end());
  std::string text;
  for (size_t index = 0; index < statements_.size(); ++index) {
    const Statement& statement = statements_[index];
    if (statement.kind == Statement::Kind::other && contains(statement.text, ".debug_str")) {
      text += used_strings(statement.text, text) + '\n';
    } else if (statement.kind == Statement::Kind::header ||
               statement.kind == Statement::Kind::other || kept.contains(index)) {
      (text += statement.text) += '\n';
    }
  }
  return text;
}

std::string PtxModule::without_initialisers(const std::vector<std::string>& variables) const {
  std::string text = text_;
  for (const std::string& variable : variables) {
    const Statement* found = definition(variable);
    if (found == nullptr || !contains(found->text, "=")) continue;
    replace_all(text, found->text, std::string(found->text.substr(0, found->text.find('='))) + ';');
  }
  return text;
}

}  // namespace cubinet
