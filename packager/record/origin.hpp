#pragma once

#include <string>
#include <vector>

namespace cubinet {

// Names a command by its program and its model, as in "vllm serve Qwen/Qwen3-8B". Any other
// argument may be a secret, and is left out.
std::string describe_command(const std::vector<std::string>& words);

}  // namespace cubinet
