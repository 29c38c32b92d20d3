// Where addresses go within one PTX function. The order of instructions is not considered, so each
// answer errs to the safe side.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

namespace cubinet {

class PtxFlow {
 public:
  explicit PtxFlow(std::string_view function);

  // Whether the variable's address is put to any use but reading.
  bool may_write(std::string_view variable) const;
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
  };

  std::vector<Instruction> instructions_;
  std::vector<std::string_view> callees_;  // names and registers
};

}  // namespace cubinet
