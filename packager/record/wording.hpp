// How recordings are spoken of in listings and messages.
#pragma once

#include <span>

#include "format/recorded.hpp"

namespace cubinet {

// The GPU or the compute capability that a part is for, or empty if it fits any.
std::string gpu_of(const Part& part);

// "NVIDIA H200, triton 3.6.0, cpython-312-x86_64-linux-gnu, x86_64".
std::string requirements_text(const Part& part);

// "2026-05-17 09:30 UTC".
std::string time_text(const Origin& origin);

// Those that were compiled or tuned, as opposed to a JIT's other data.
size_t count_compiled(std::span<const CacheEntry> entries);

// "135 entries (deep_gemm 52, triton 83)".
std::string recording_text(std::span<const Part> parts, std::span<const CacheEntry> entries);

}  // namespace cubinet
