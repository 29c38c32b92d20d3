#pragma once

#include "record/replay.hpp"

namespace cubinet {

// Makes a recording's contents of what a command compiled, with placeholders for this machine's
// paths. The workspace must outlive the result.
Contents capture(Replay& replay, std::vector<Finding> findings, unsigned jobs);

}  // namespace cubinet
