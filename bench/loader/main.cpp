#include <fmt/format.h>

#include <cubinet.hpp>

#include "bench.hpp"
#include "common/system/files.hpp"

using namespace cubinet;

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::fputs("usage: loader_bench ARCHIVE [LOCK]\n", stderr);
    return 2;
  }
  const bench::Subject subject{argv[1], argc == 3 ? read_file(argv[2]) : ""};
  bench::time_selecting(subject);
  bench::time_selecting_at_scale();
  bench::time_signatures(fs::path(subject.path).filename(), subject);
  try {
    bench::time_preload(subject);
  } catch (const Error& error) {
    if (error.status() != CUBINET_NO_DRIVER && error.status() != CUBINET_NO_DEVICE) throw;
    fmt::print("\npreload: not measured: {}\n", error.what());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "loader_bench: %s\n", error.what());
  return 1;
}
