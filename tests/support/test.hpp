// Catch2, version 2 or 3, and what tests share beyond it.
#pragma once

#if CUBINET_CATCH_VERSION >= 3
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>

namespace cubinet::test {

// Ends the whole program with the status that CTest reports as skipped, or as failed if an
// earlier test case has failed.
[[noreturn]] void skip_all(const std::string& reason);

// For CHECK_THAT and CHECK_THROWS_WITH.
inline auto has(const std::string& part) {
#if CUBINET_CATCH_VERSION >= 3
  return Catch::Matchers::ContainsSubstring(part);
#else
  return Catch::Matchers::Contains(part);
#endif
}

}  // namespace cubinet::test
