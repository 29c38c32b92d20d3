// Keeps the values of the environment's variables out of recordings, whichever JIT wrote them down.
#pragma once

#include <string>
#include <vector>

namespace cubinet {

class SecretFinder {
 public:
  // From "NAME=value" for each variable.
  explicit SecretFinder(const std::vector<std::string>& environment);

  // The name of a variable that `content` gives away, or nothing. A value that looks like a
  // credential counts wherever it stands. Any other counts where it follows its name, as in a dump
  // of the environment, unless it is a path or too short to be more than a switch.
  std::string find_in(std::string_view content) const;

 private:
  struct Variable {
    std::string name;
    std::string value;
    bool stands_alone = false;  // whether the value counts without its name
  };
  std::vector<Variable> variables_;
};

}  // namespace cubinet
