#pragma once

#include "format/archive.hpp"

namespace cubinet {

// A C++ header with a class for each kernel and implementation, built on cubinet_launcher.hpp.
// `scope` is its namespace; if it is empty, the set's name is.
//
// In a name, a character that C++ does not allow becomes `_`, and a keyword gains a final `_`.
// Names that would collide, as gemm_fast and gemm/fast would, each gain a digest. One with no
// lower-case letter may be a macro in the program, so it has a second spelling, such as NAN_.
std::string launchers_for(const Archive& archive, const std::string& scope);

}  // namespace cubinet
