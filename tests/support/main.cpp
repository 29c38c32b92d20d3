#define CATCH_CONFIG_RUNNER
#include "support/test.hpp"

#if CUBINET_CATCH_VERSION >= 3
#include <catch2/catch_session.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
using Listener = Catch::TestEventListenerBase;
#endif

#include <cstdlib>
#include <iostream>

namespace {

constexpr int kSkipped = 77;

bool failed = false;
bool ran = false;

struct Outcomes : Listener {
  using Listener::Listener;
  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    ran = true;
    failed |= stats.totals.assertions.failed > 0;
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(Outcomes)

void cubinet::test::skip_all(const std::string& reason) {
  std::cout << "Skipped: " << reason << '\n' << std::flush;
  std::_Exit(failed ? EXIT_FAILURE : kSkipped);
}

// Catch2 2 returns the number of failures, which could be 77, and 0 if a filter matches nothing.
int main(int argc, char** argv) try {
  return Catch::Session().run(argc, argv) == 0 && ran ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
