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

inline VersionQuery nvcc_query(std::string variable = "") {
  return {"nvcc", {"--version", "-V", "--list-gpu-arch"}, std::move(variable)};
}

// A linker writes its output in place, so a library may be cut short. Its section table comes last.
bool is_whole_library(const fs::path& file);

// The letters, digits and underscores that start at `at`.
std::string word_at(std::string_view text, size_t at);

}  // namespace cubinet
