// How a verb declares its options. The declarations are plain data, which command_line.cpp hands to
// CLI11. No other file includes that library, because it takes seconds to compile.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace cubinet {

// One option or positional argument, and the member that receives its value.
struct Option {
  // A bool is a flag, a vector may be repeated, and the 64-bit number is a size such as 500M.
  using Target = std::variant<bool*, int*, unsigned*, std::string*, std::optional<std::string>*,
                              std::vector<std::string>*, std::optional<uint64_t>*>;

  Option& required() { return set(is_required, true); }
  Option& comma_separated() { return set(splits_at_commas, true); }
  // Other options refuse an empty value, which is usually an unset shell variable.
  Option& may_be_empty() { return set(allows_empty, true); }
  Option& exactly(int values) { return set(count, values); }
  Option& at_most(int value) { return set(maximum, value); }
  Option& one_of(std::vector<std::string> values) { return set(choices, std::move(values)); }
  // These two name an option that was declared earlier.
  Option& excludes(std::string name) { return set(excluded, std::move(name)); }
  Option& needs(std::string name) { return set(needed, std::move(name)); }

  std::string names;  // as in "-o,--output"; with no dash, a positional argument
  Target target;
  std::string help;
  bool is_required = false;
  bool splits_at_commas = false;
  bool allows_empty = false;
  int count = 0;
  int maximum = 0;  // if set, the minimum is 1
  std::vector<std::string> choices;
  std::string excluded;
  std::string needed;

 private:
  template <typename Value>
  Option& set(Value& member, Value value) {
    member = std::move(value);
    return *this;
  }
};

// A verb's options, in the order of its help.
struct OptionList {
  template <typename Value>
  Option& add(const char* names, Value& target, const std::string& help = "") {
    return options.emplace_back(Option{names, &target, help});
  }

  std::deque<Option> options;
  // Receives the words after "--", in a verb that runs a user's command.
  std::vector<std::string>* command = nullptr;
  std::string footer;
};

}  // namespace cubinet
