// The time up to which all that was written in a learning run's caches has been packed.
//
// If a run is killed, or cannot pack, later files stay in its caches. The next run would find them,
// and so never learn them. It cannot send them either, since it does not know the secrets of the
// command that wrote them. So it empties those caches, and compiles again what no recording has.
#pragma once

#include <chrono>

#include "record/home.hpp"

namespace cubinet {

void write_checkpoint(const CacheFolder& caches, std::chrono::system_clock::time_point time);
// Empties each cache that was written after the checkpoint.
void roll_back(const CacheFolder& caches);

}  // namespace cubinet
