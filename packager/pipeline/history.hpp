// What each manifest entry was last built from, kept only to say why the cache misses.
#pragma once

#include "pipeline/project.hpp"

namespace cubinet {

void remember_inputs(Project& project, const Unit& unit, const CompileCache::Inputs& inputs);

// Never empty.
std::vector<std::string> miss_reasons(Project& project, const Unit& unit);

}  // namespace cubinet
