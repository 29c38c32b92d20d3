// Where addresses go within one PTX function. The order of instructions is not considered, so each
// answer errs to the safe side.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string_view>
#include <vector>

namespace cubinet {

// What code does with an address. Each includes those before it.
enum class Access : uint8_t {
  read,
  unknown,  // the address is stored, passed to a function, or goes where it cannot be followed
  written
};

class PtxFlow {
 public:
  explicit PtxFlow(std::string_view function);

  Access access_to(std::string_view variable) const { return follow({variable}); }
  // The same for the address that one of the function's parameters holds.
  Access access_through(std::string_view parameter) const;
  // Whether every call through a pointer gets that pointer from names that `known` accepts: a
  // function, or a table to load it from.
  bool calls_only(const std::function<bool(std::string_view)>& known) const;
  // The names that are used other than by a call.
  std::vector<std::string_view> values() const;

 private:
  struct Instruction {
    std::string_view opcode;
    std::vector<std::string_view> results;
    std::vector<std::string_view> operands;  // names only
    std::string_view address;  // the first name in brackets, which a store writes through
  };

  Access follow(std::set<std::string_view> holders) const;

  std::vector<Instruction> instructions_;
  std::vector<std::string_view> callees_;  // names and registers
};

}  // namespace cubinet
