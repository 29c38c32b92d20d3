// The source that instantiates a batch of variants. It ends in tables, from which the PTX
// gives each kernel's symbol, constants and argument types.
#pragma once

#include <span>

#include "build/binary/ptx.hpp"
#include "build/compilers/recipe.hpp"
#include "format/records.hpp"

namespace cubinet {

// The tables of a source with this many kernels.
std::vector<std::string> table_names(size_t kernels);

std::string generated_defines(const Recipe& recipe);
std::string generated_source(const Recipe& recipe, std::span<const Instance> instances);

// What the tables say of each instance's kernels. Throws CompileFailure.
std::vector<std::vector<Compiled>> read_tables(const PtxModule& module,
                                               std::span<const Instance> instances);

}  // namespace cubinet
