// The Python distributions that a --folder cache depends on. cubinet does not know its JIT, but the
// JIT's code has to name the cache's variable, and so gives itself away.
#pragma once

#include "record/python.hpp"

namespace cubinet {

// A requirement for a distribution is named by this and the distribution's name.
inline constexpr std::string_view kDistribution = "package ";

// The requirements' names, for the distributions whose Python sources read this variable.
std::vector<std::string> readers_of(const std::string& variable, const Python& python,
                                    const Store& store);
// Empty if it is not installed.
std::string distribution_version(const std::string& requirement, const Python& python);

}  // namespace cubinet
