// What an entry takes from `external_include_dirs`. The lock leaves that out, so that a program
// accepts any build of its own sources. A set that compiles its misses needs more: it must not mix
// an archive's artifacts with those that it makes from newer headers.
#pragma once

#include "build/source/sources.hpp"

namespace cubinet {

// A digest of the headers or modules there that the entry could reach, whatever #if says. Like a
// fingerprint, it needs no compiler and holds no path. Nothing if it reaches none.
std::optional<Digest> external_digest(const KernelSpec& kernel, const Sources& sources,
                                      Snapshot& snapshot);

}  // namespace cubinet
