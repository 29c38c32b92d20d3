// Opens the recordings that a command line names: files, folders and addresses.
#pragma once

#include "record/fit.hpp"
#include "record/fleet/mirror.hpp"

namespace cubinet {

// Whether a source has anything that is used through this machine's copy of it.
bool is_mirrored(const Address& source);

// Fetches what fits this machine. A source that fails is skipped, or its earlier copy is used.
// `options` need only a home, a trust and a timeout.
Fit fit_sources(const std::vector<std::string>& sources, FetchOptions options, bool allows_absent,
                Installation& installation);

}  // namespace cubinet
