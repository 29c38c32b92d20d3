#pragma once

#include "common/archive/contents.hpp"

namespace cubinet {

// The contents of several archives of one set and version. Throws if a shard of some build is
// missing, or if two archives disagree about an artifact, a kernel's sources or an imported file.
// Recordings may be of any set; the name or version is left empty where theirs differ.
Contents merge_archives(const std::vector<std::shared_ptr<const Archive>>& inputs);

}  // namespace cubinet
