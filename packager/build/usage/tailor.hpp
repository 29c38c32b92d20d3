#pragma once

#include "build/manifest/manifest.hpp"

namespace cubinet {

// The manifest with only the variants that these usage records ask for. One that a matrix lacks is
// added, if the record gives each of its axes a plain value. With no records, nothing changes.
Manifest tailored(Manifest manifest, const std::vector<std::string>& records);

}  // namespace cubinet
