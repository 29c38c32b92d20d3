#pragma once
#include <cstdlib>
inline long knob(const char* name, long otherwise) {
  const char* set = std::getenv(name);
  return set ? std::atol(set) : otherwise;
}
