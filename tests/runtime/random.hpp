#pragma once

#include <random>
#include <string>
#include <vector>

namespace cubinet::test {

// Gives the same values for a seed with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  uint32_t below(size_t limit) { return bits() % limit; }
  bool one_in(size_t odds) { return below(odds) == 0; }

  template <typename T>
  T pick(const std::vector<T>& values) {
    return values[below(values.size())];
  }

  std::string text(size_t longest, std::string_view alphabet) {
    std::string made(below(longest + 1), ' ');
    for (char& c : made) c = alphabet[below(alphabet.size())];
    return made;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace cubinet::test
