#pragma once

#include "build/manifest/document.hpp"

namespace cubinet {

// Of the variants in a manifest, and of the artifacts in a build.
inline constexpr size_t kMaxVariants = 1'000'000;

// Whether the manifest's variants, with their placeholders filled in, are few and small enough to
// expand. If not, this notes a mistake. It takes time in proportion to the file alone.
bool check_expansion(Document& document);

}  // namespace cubinet
