// A fuzz target may refuse its input with a cubinet::Error. Any other exception, a crash or a
// broken expectation is a finding.
#pragma once

#include <cubinet.hpp>

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "select/target.hpp"

// Each target defines this.
void fuzz(std::string_view input);

inline void expect(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

inline void expect_canonical(const cubinet::Target& target) {
  expect(cubinet::Target::parse(target.name()) == target, "the runtime can read the target's name");
}

// Whether `step` ran to its end.
template <typename Step>
bool accepts(const Step& step) {
  try {
    step();
    return true;
  } catch (const cubinet::Error&) {
    return false;
  }
}
