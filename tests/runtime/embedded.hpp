#pragma once

#include <string>

namespace cubinet::test {

// What `cubinet build` makes of kernels/manifest.json.
std::string built_archive();
std::string built_lock();

// The files of tests/fixtures.
std::string format_1_archive();
std::string format_1_lock();

}  // namespace cubinet::test
