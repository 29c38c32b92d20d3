#include "build/binary/elf.hpp"

#include "fuzz.hpp"

void fuzz(std::string_view input) {
  accepts([&] {
    for (const cubinet::Compiled& kernel : cubinet::read_cubin(input)) {
      expect(input.find(kernel.symbol) != std::string_view::npos, "a symbol comes from the file");
    }
  });
  accepts([&] { expect_canonical(cubinet::describe_cubin(input).target); });
}
