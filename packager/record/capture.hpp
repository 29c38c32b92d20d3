#pragma once

#include "record/replay.hpp"

namespace cubinet {

struct CaptureOptions {
  unsigned jobs = 1;
  // Whether the command still runs. Files are then read only once, and may have gone.
  bool is_running = false;
};

// Makes a recording's contents of what a command has written into the caches. It warns of all work
// that it cannot keep, and of each key that holds a path. The replay must outlive the result.
Contents capture(Replay& replay, std::vector<Finding> findings, std::vector<Work> work,
                 const CaptureOptions& options);

// Adds an earlier recording, without those of its entries that the new ones replace here.
void add_base(Contents base, Installation& installation, Contents& contents);

}  // namespace cubinet
