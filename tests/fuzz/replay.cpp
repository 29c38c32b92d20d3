// Runs a fuzz target on every file in some folders, without libFuzzer.
#include <iostream>

#include "common/system/files.hpp"
#include "fuzz.hpp"

int main(int argc, char** argv) try {
  int count = 0;
  for (int i = 1; i < argc; ++i) {
    for (const auto& file : std::filesystem::directory_iterator(argv[i])) {
      std::cerr << file.path() << '\n';
      fuzz(cubinet::read_file(file.path()));
      ++count;
    }
  }
  expect(count > 0, "give folders that hold inputs");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
