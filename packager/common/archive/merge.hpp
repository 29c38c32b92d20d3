#pragma once

#include "common/archive/contents.hpp"

namespace cubinet {

// The contents of several archives of one set and version. Throws if a shard of some build is
// missing, or if two archives disagree about an artifact, a kernel's sources or an imported file.
// Recordings may be of any set; the name or version is left empty where theirs differ.
// Each must have the signature that CUBINET_TRUST asks for.
Contents merge_archives(const std::vector<std::string>& paths);

// Adds the parts and cache entries of `from`, whose modules lie in `into` from `first_module` on.
// Two runs of a JIT rarely give the same bytes, so an entry that `into` has already is kept.
// Returns the number of entries that were dropped although their content differs.
size_t join_recorded(const Contents& from, uint32_t first_module, Contents& into);

}  // namespace cubinet
