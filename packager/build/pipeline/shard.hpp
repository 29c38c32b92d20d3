#pragma once

#include "build/pipeline/work.hpp"

namespace cubinet {

// Reads "2/8" into a Shard that does not yet name its build.
Shard parse_shard(std::string_view text);

// Keeps this shard's part of the work, and sets `shard.build` to a digest of the whole.
void take_shard(std::vector<Unit>& units, Shard& shard, const Manifest& manifest);

}  // namespace cubinet
