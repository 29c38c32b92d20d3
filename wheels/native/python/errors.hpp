// Carries errors and warnings between C++ and Python.
#pragma once

#include <cubinet.hpp>

#include <stdexcept>
#include <string>

#include "python/object.hpp"

namespace cubinet::native {

// Python sees a TypeError.
struct WrongType : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Sets Python's exception: TypeError, ValueError for an invalid argument, or else cubinet.Error.
void raise_in_python(const std::exception& error);

// Clears Python's exception, and gives its message.
std::string take_python_error();

// As cubinet::check. `advice` is added to an error about a missing kernel.
void check(cubinet_status status, const std::string& advice);

// The `warn` of cubinet_options. It writes to the logger "cubinet".
void log_warning(void* user, const char* warning);

}  // namespace cubinet::native
