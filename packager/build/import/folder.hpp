// Cubins and PTX that were built elsewhere.
#pragma once

#include "common/archive/contents.hpp"
#include "common/system/files.hpp"
#include "select/lock.hpp"

namespace cubinet {

// The source itself if it is a file. For a folder, the *.cubin and *.ptx files below it or, if
// there are none, its containers; sorted. Throws if there is nothing.
std::vector<fs::path> importable_files(const fs::path& source);

// An artifact for each kernel in the files, named by its symbol. Where several files have one
// symbol for one target, each file's path, or its fat binary's, becomes the implementation.
Contents import_files(const fs::path& source, const std::vector<fs::path>& files, unsigned jobs);

Lock lock_of(const Contents& imported);

}  // namespace cubinet
