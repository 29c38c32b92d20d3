// The rows that have files of their own, and what those share.
#pragma once

#include "record/jit.hpp"

namespace cubinet {

Jit triton_jit();
Jit inductor_jit();
Jit vllm_jit();
Jit deep_gemm_jit();
Jit humming_jit();
Jit flashinfer_jit();

// For a cache in which Ninja builds. The agent's stamp takes the place of Ninja's own state.
std::vector<Rule> ninja_rules();

// The last rule for a server's own cache, in which a later release may keep more than kernels.
Rule server_file_rule();

bool name_by_folder(Finding& finding, Installation& installation);

// A linker writes its output in place, so a library may be cut short. Its section table comes last.
bool is_whole_library(const fs::path& file);

// The letters, digits and underscores that start at `at`.
std::string word_at(std::string_view text, size_t at);

}  // namespace cubinet
