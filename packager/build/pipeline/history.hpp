// What each manifest entry was last built from, kept only to say why the cache misses.
#pragma once

#include "build/pipeline/project.hpp"

namespace cubinet {

void remember_inputs(const Project& project, const Unit& unit, const Compiler::Inputs& inputs);

// Never empty.
std::vector<std::string> miss_reasons(const Project& project, const Unit& unit);

}  // namespace cubinet
