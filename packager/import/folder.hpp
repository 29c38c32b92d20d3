// Cubins and PTX that were built elsewhere.
#pragma once

#include "archive/contents.hpp"
#include "select/lock.hpp"
#include "system/files.hpp"

namespace cubinet {

// The *.cubin and *.ptx files below the folder, sorted. Throws if there are none.
std::vector<fs::path> importable_files(const fs::path& folder);

// An artifact for each kernel in the files, named by its symbol. Where several files have one
// symbol for one target, each file's path becomes the implementation.
Contents import_files(const fs::path& folder, const std::vector<fs::path>& files, unsigned jobs);

Lock lock_of(const Contents& imported);

}  // namespace cubinet
