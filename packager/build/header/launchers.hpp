#pragma once

#include "format/archive.hpp"

namespace cubinet {

// A C++ header with a class for each kernel and implementation, built on cubinet_launcher.hpp.
// `scope` is its namespace; if it is empty, the set's name is.
std::string launchers_for(const Archive& archive, const std::string& scope);

}  // namespace cubinet
