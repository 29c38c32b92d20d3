#include "build/header/launchers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cubinet_launcher.hpp>
#include <map>

#include "build/binary/ptx.hpp"
#include "build/header/names.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr const char* kHeader =
    R"(// Written by `cubinet header` for the kernel set {set}. Do not edit it.
#pragma once

#include <cubinet_launcher.hpp>

// Any of these names may be a macro, as NAN is.
{hide_macros}
namespace {scope} {{
{types}{launchers}
}}  // namespace {scope}

{restore_macros})";

constexpr const char* kLauncher = R"(
struct {name} : ::cubinet::TypedKernel<{functions}> {{
{enums}  {name}(const ::cubinet::Set& cubinet_set, int cubinet_device{parameters})
      : TypedKernel(cubinet_set.find(cubinet_device, {kernel}, {request}, {implementation}),
                    {{{spellings}}}) {{}}
}};
{alias})";

template <typename Texts>
std::string joined(const Texts& texts, std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(texts, separator));
}

bool is_qualifier(const std::string& word) { return word == "const" || word == "volatile"; }

bool is_fundamental(const std::string& word) {
  return contains(" void bool char short int long signed unsigned float double __int128 ",
                  ' ' + word + ' ');
}

// The types in the last parentheses of a demangled name, which a C function lacks.
std::vector<std::string> parameters_in(const std::string& name) {
  std::vector<std::string> types;
  int parentheses = 0;
  int brackets = 0;
  for (size_t at = name.ends_with(')') ? name.size() : 0, end = at - 1; at-- > 0;) {
    parentheses += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    // Deeper down, < and > may be comparisons.
    if (parentheses == 1) brackets += name[at] == '>' ? 1 : name[at] == '<' ? -1 : 0;
    if (parentheses > 1 || (parentheses == 1 && (brackets != 0 || name[at] != ','))) continue;
    types.insert(types.begin(), joined(split(name.substr(at + 1, end - at - 1), " "), " "));
    end = at;
    if (parentheses == 0) break;
  }
  return types;
}

// For code with no recorded types: those of its numbers, as far as its name or its PTX tells them.
// The others are empty, and take any value of their size.
std::vector<std::string> number_types_of(const Compiled& compiled) {
  const std::vector<uint32_t>& sizes = compiled.argument_sizes;
  std::vector<std::string> types = parameters_in(demangled(compiled.symbol));
  if (types.size() != sizes.size()) types.assign(sizes.size(), "");
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!std::ranges::all_of(split(types[i], " "), is_fundamental)) types[i].clear();
    if (!types[i].empty() || i >= compiled.argument_flags.size()) continue;
    if ((compiled.argument_flags[i] & CUBINET_ARGUMENT_FLOAT) != 0)
      types[i] = sizes[i] == sizeof(float) ? "float" : "double";
  }
  return types;
}

// Spells the kernels' argument types for a program that may have none of their declarations.
class Types {
 public:
  std::string spell(std::string type, uint32_t size, const std::string& fields) {
    // An unsigned parameter takes negative numbers too.
    replace_all(type, "signless ", "unsigned ");
    const size_t end_of_name = type.rfind('>') + 1;
    const size_t stars = std::min(type.find('*', end_of_name), type.size());
    std::string pointers = type.substr(stars);
    std::vector<std::string> words = split(type.substr(0, stars), " ");
    if (!std::ranges::all_of(split(pointers, "* "), is_qualifier) ||
        type.find_first_of("(&[", end_of_name) != std::string::npos || words.empty()) {
      return value_of(kAny, size);
    }
    std::string qualifiers;
    for (; words.size() > 1 && is_qualifier(words[0]); words.erase(words.begin()))
      qualifiers += words[0] + ' ';
    if (std::ranges::all_of(words, is_fundamental))
      return qualifiers + joined(words, " ") + pointers;
    const std::string named = stand_in(std::string(typed::bare_name(joined(words, " "))));
    return pointers.empty() ? value_of(named, size, fields) : qualifiers + named + pointers;
  }

  std::string declarations() const {
    if (named_.empty()) return "";
    std::string text = "\nnamespace cubinet_types {\n";
    for (const auto& [name, identifier] : named_) {
      text += fmt::format(
          "struct {} : ::cubinet::typed::Named {{\n  static constexpr ::std::string_view name = "
          "{};\n}};\n",
          identifier, string_literal(name));
    }
    return text + "}  // namespace cubinet_types\n";
  }

 private:
  static constexpr const char* kAny = "::cubinet::typed::Any";

  static std::string value_of(const std::string& named, uint32_t size,
                              const std::string& fields = "") {
    std::string letters;
    for (const char letter : fields) {
      if (!contains("1248fd", {&letter, 1})) break;
      letters += fmt::format(", '{}'", letter);
    }
    return fmt::format("::cubinet::typed::Value<{}, {}{}>", named, size, letters);
  }

  std::string stand_in(const std::string& name) {
    if (!is_identifier(name)) return kAny;
    std::string& identifier = named_[name];
    if (identifier.empty()) identifier = identifiers_.add(name == "name" ? "name_" : name);
    return "cubinet_types::" + identifier;
  }

  Identifiers identifiers_;
  std::map<std::string, std::string> named_;
};

// The parts of a launcher's constructor that stand for the variant's parameters.
struct Choosing {
  std::string enums;
  std::string parameters;
  std::string request;
};

bool is_integer(const Param* param) {
  int64_t value = 0;
  const char* end = param->value.data() + param->value.size();
  const auto parsed = std::from_chars(param->value.data(), end, value);
  return !param->is_string && parsed.ec == std::errc() && parsed.ptr == end;
}

bool is_boolean(const Param* param) {
  return !param->is_string && (param->value == "true" || param->value == "false");
}

Choosing choosing_among(const std::vector<const Entry*>& entries, const std::string& launcher) {
  const std::vector<Param>& first = entries[0]->variant.params;
  if (!std::ranges::all_of(entries, [&](const Entry* entry) {
        return std::ranges::equal(entry->variant.params, first, {}, &Param::name, &Param::name);
      })) {
    return {"", ", ::std::initializer_list<::cubinet_param> cubinet_params", "cubinet_params"};
  }
  Choosing choosing;
  Identifiers members;
  members.add(launcher);
  std::vector<std::string> pairs;
  for (size_t i = 0; i < first.size(); ++i) {
    std::vector<const Param*> values;
    values.reserve(entries.size());
    for (const Entry* entry : entries) values.push_back(&entry->variant.params[i]);
    const std::string name = members.add(first[i].name);
    std::string type = "const char*";
    std::string text = name;
    if (std::ranges::all_of(values, is_integer)) {
      type = "long long";
      text = fmt::format("::std::to_string({}).c_str()", name);
    } else if (std::ranges::all_of(values, is_boolean)) {
      type = "bool";
      text = name + R"( ? "true" : "false")";
    } else if (std::ranges::all_of(values, &Param::is_string)) {
      std::set<std::string> distinct;
      for (const Param* value : values) distinct.insert(value->value);
      const std::vector<std::string> texts(distinct.begin(), distinct.end());
      const std::vector<CppName> spellings = spell_apart(texts);
      std::vector<std::string> enumerators;
      std::vector<std::string> literals;
      for (size_t value = 0; value < texts.size(); ++value) {
        enumerators.push_back(spellings[value].name);
        literals.push_back(string_literal(texts[value]));
      }
      for (const auto& [plain, alias] : spellings) {
        if (!alias.empty()) enumerators.push_back(fmt::format("{} = {}", alias, plain));
      }
      type = members.add(static_cast<char>(std::toupper(name[0])) + name.substr(1));
      choosing.enums += fmt::format("  enum class {} {{ {} }};\n", type, joined(enumerators));
      text = fmt::format("::cubinet::typed::text_of({}, {{{}}})", name, joined(literals));
    }
    choosing.parameters += fmt::format(", {} {}", type, name);
    pairs.push_back(fmt::format("{{{}, {}}}", string_literal(first[i].name), text));
  }
  choosing.request = '{' + joined(pairs) + '}';
  return choosing;
}

std::string launcher_for(const std::vector<const Entry*>& entries, const CppName& spelt_name,
                         Types& types) {
  const auto& [name, alias] = spelt_name;
  std::set<std::pair<std::string, std::string>> signatures;  // as the loader spells it, and in C++
  for (const Entry* entry : entries) {
    const Compiled& compiled = entry->compiled;
    const bool typed = compiled.argument_types.size() == compiled.argument_sizes.size();
    std::vector<std::string> known = typed ? compiled.argument_types : number_types_of(compiled);
    // The loader spells untyped signatures by their sizes, so those of equal sizes must be one.
    if (!typed && !std::ranges::all_of(entries, [&](const Entry* other) {
          return other->compiled.argument_sizes != compiled.argument_sizes ||
                 number_types_of(other->compiled) == known;
        })) {
      known.assign(known.size(), "");
    }
    std::vector<std::string> recorded;
    std::vector<std::string> spelt;
    for (size_t i = 0; i < compiled.argument_sizes.size(); ++i) {
      const uint32_t size = compiled.argument_sizes[i];
      recorded.push_back(
          typed::spelling_of(typed ? compiled.argument_types[i].c_str() : nullptr, size));
      const std::string fields =
          i < compiled.argument_fields.size() ? compiled.argument_fields[i] : "";
      spelt.push_back(types.spell(known[i], size, fields));
    }
    signatures.emplace(joined(recorded), "void(" + joined(spelt) + ')');
  }
  std::vector<std::string> spellings;
  std::vector<std::string> functions;
  for (const auto& [spelling, function] : signatures) {
    if (!spellings.empty() && spellings.back() == string_literal(spelling)) {
      stop(
          "the variants of {} take structs of one name and size, but with different fields, so a "
          "launcher could not tell them apart. Make the struct a template.",
          Variant{entries[0]->variant.kernel, entries[0]->variant.implementation, {}}.label());
    }
    spellings.push_back(string_literal(spelling));
    functions.push_back("\n    " + function);
  }
  const Variant& variant = entries[0]->variant;
  const Choosing choosing = choosing_among(entries, name);
  return fmt::format(
      kLauncher, fmt::arg("name", name), fmt::arg("functions", joined(functions, ",")),
      fmt::arg("enums", choosing.enums), fmt::arg("parameters", choosing.parameters),
      fmt::arg("kernel", string_literal(variant.kernel)), fmt::arg("request", choosing.request),
      fmt::arg("implementation", string_literal(variant.implementation)),
      fmt::arg("spellings", joined(spellings)),
      fmt::arg("alias", alias.empty() ? "" : fmt::format("using {} = {};\n", alias, name)));
}

}  // namespace

std::string launchers_for(const Archive& archive, const std::string& scope) {
  if (!scope.empty() && (scope.ends_with(':') || scope.starts_with(':') ||
                         !std::ranges::all_of(split(scope, ":"), is_identifier)))
    misuse("'{}' is not a namespace. Write, for example, mylib::kernels.", scope);
  std::map<std::pair<std::string, std::string>, std::vector<const Entry*>> kernels;
  for (const Entry* entry : archive.entries())
    kernels[{entry->variant.kernel, entry->variant.implementation}].push_back(entry);
  if (kernels.empty()) stop("{} has no kernel to write a launcher for.", archive.label());
  std::vector<std::string> labels;
  labels.reserve(kernels.size());
  for (const auto& [key, entries] : kernels)
    labels.push_back(key.second.empty() ? key.first : key.first + '\0' + key.second);
  const std::vector<CppName> names = spell_apart(labels);
  Types types;
  std::string launchers;
  size_t index = 0;
  for (const auto& [key, entries] : kernels)
    launchers += launcher_for(entries, names[index++], types);
  const std::string space = scope.empty() ? Identifiers().add(archive.set().name) : scope;
  std::string hide;
  std::string restore;
  for (const std::string& name : names_in(space + types.declarations() + launchers)) {
    hide += fmt::format("#pragma push_macro(\"{0}\")\n#undef {0}\n", name);
    restore += fmt::format("#pragma pop_macro(\"{}\")\n", name);
  }
  return fmt::format(kHeader, fmt::arg("set", string_literal(archive.set().name)),
                     fmt::arg("scope", space), fmt::arg("types", types.declarations()),
                     fmt::arg("launchers", launchers), fmt::arg("hide_macros", hide),
                     fmt::arg("restore_macros", restore));
}

}  // namespace cubinet
