// What every compiler needs in order to run its tools.
#pragma once

#include <functional>

#include "build/compilers/recipe.hpp"
#include "common/cache/store.hpp"
#include "common/system/process.hpp"

namespace cubinet {

// NAME=VALUE for each of --pass-env's variables that is set.
std::vector<std::string> values_of_variables(const std::vector<std::string>& names);

// Tools are over 100 MB, so each one's digest is kept for as long as its stamp stays.
std::string binary_digest(const fs::path& path, const Store& store);

// A full disk stops the build, rather than being blamed on a kernel or a tool.
Outcome run_tool(const Command& command);

// These throw CompileFailure.
[[noreturn]] void failed(std::string summary, std::string log = "");
void expect_success(const Outcome& outcome);
// Instructions such as wgmma exist only on the `a` form of a target.
void suggest_exact_target(const Outcome& outcome, Target target);

// Stops the build because an input changed under it.
[[noreturn]] void edited(const std::string& what);

// The total in the log of `ptxas -v`.
uint32_t spill_bytes_in(const std::string& log);

// A cubin's SASS, with each source line above its instructions. `file_named` gives the file that
// its line information means by a name.
std::string annotated_sass(const fs::path& nvdisasm, std::string_view cubin,
                           unsigned timeout_seconds,
                           const std::function<fs::path(const std::string&)>& file_named);

}  // namespace cubinet
