// From what Triton says of a kernel to what the loader needs, whether it was built or imported.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "format/records.hpp"

namespace cubinet {

// `kernel` comes from the cubin or PTX. `metadata` is Triton's, and `types` are as in a signature,
// such as "*fp16:16". Throws, with the reason, if cubinet cannot launch such a kernel.
void add_launch_facts(Compiled& kernel, const nlohmann::json& metadata,
                      const std::vector<std::string>& types);

}  // namespace cubinet
