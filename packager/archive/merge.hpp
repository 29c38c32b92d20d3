#pragma once

#include "archive/contents.hpp"

namespace cubinet {

// The contents of several archives of one set and version. Throws if a shard of some build is
// missing, or if two archives disagree about an artifact, a kernel's sources or an imported file.
Contents merge_archives(const std::vector<std::string>& paths);

}  // namespace cubinet
