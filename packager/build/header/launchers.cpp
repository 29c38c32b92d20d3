#include "build/header/launchers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cubinet_launcher.hpp>
#include <map>

#include "build/header/names.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr const char* kHeader =
    R"(// Written by `cubinet header` for the kernel set {set}. Do not edit it.
#pragma once

#include <cubinet_launcher.hpp>

namespace {scope} {{
{types}{launchers}
}}  // namespace {scope}
)";

constexpr const char* kLauncher = R"(
struct {name} : ::cubinet::TypedKernel<{functions}> {{
{enums}  {name}(const ::cubinet::Set& cubinet_set, int cubinet_device{parameters})
      : TypedKernel(cubinet_set.find(cubinet_device, {kernel}, {request}, {implementation}),
                    {{{spellings}}}) {{}}
}};
)";

template <typename Texts>
std::string joined(const Texts& texts, std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(texts, separator));
}

bool is_qualifier(const std::string& word) { return word == "const" || word == "volatile"; }

bool is_fundamental(const std::string& word) {
  return contains(" void bool char short int long signed unsigned float double __int128 ",
                  ' ' + word + ' ');
}

// Spells the kernels' argument types for a program that may have none of their declarations.
class Types {
 public:
  std::string spell(const std::string& type, uint32_t size) {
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
    return pointers.empty() ? value_of(named, size) : qualifiers + named + pointers;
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

  static std::string value_of(const std::string& named, uint32_t size) {
    return fmt::format("::cubinet::typed::Value<{}, {}>", named, size);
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
      Identifiers identifiers;
      std::vector<std::string> enumerators;
      std::vector<std::string> literals;
      for (const std::string& value : distinct) {
        enumerators.push_back(identifiers.add(value));
        literals.push_back(string_literal(value));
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

std::string launcher_for(const std::vector<const Entry*>& entries, const std::string& name,
                         Types& types) {
  std::set<std::pair<std::string, std::string>> signatures;  // as the loader spells it, and in C++
  for (const Entry* entry : entries) {
    const Compiled& compiled = entry->compiled;
    const bool typed = compiled.argument_types.size() == compiled.argument_sizes.size();
    std::vector<std::string> recorded;
    std::vector<std::string> spelt;
    for (size_t i = 0; i < compiled.argument_sizes.size(); ++i) {
      const uint32_t size = compiled.argument_sizes[i];
      recorded.push_back(
          typed::spelling_of(typed ? compiled.argument_types[i].c_str() : nullptr, size));
      spelt.push_back(types.spell(typed ? compiled.argument_types[i] : "", size));
    }
    signatures.emplace(joined(recorded), "void(" + joined(spelt) + ')');
  }
  std::vector<std::string> spellings;
  std::vector<std::string> functions;
  for (const auto& [spelling, function] : signatures) {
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
      fmt::arg("spellings", joined(spellings)));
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
  Identifiers names;
  Types types;
  std::string launchers;
  for (const auto& [key, entries] : kernels) {
    const std::string name = names.add(Variant{key.first, key.second, {}}.label());
    launchers += launcher_for(entries, name, types);
  }
  return fmt::format(
      kHeader, fmt::arg("set", string_literal(archive.set().name)),
      fmt::arg("scope", scope.empty() ? Identifiers().add(archive.set().name) : scope),
      fmt::arg("types", types.declarations()), fmt::arg("launchers", launchers));
}

}  // namespace cubinet
