// The source that instantiates a batch of variants. It ends in two tables, from which the PTX
// gives each variant's symbol and constants.
#pragma once

#include <span>

#include "format/records.hpp"
#include "toolchain/ptx.hpp"
#include "toolchain/recipe.hpp"

namespace cubinet {

inline constexpr const char* kEntriesTable = "cubinet_entries";
inline constexpr const char* kConstantsTable = "cubinet_constants";

std::string generated_defines(const Recipe& recipe);
std::string generated_source(const Recipe& recipe, std::span<const Instance> instances);

// The symbol and constants of each instance. Throws CompileFailure.
std::vector<Compiled> read_tables(const PtxModule& module, std::span<const Instance> instances);

}  // namespace cubinet
