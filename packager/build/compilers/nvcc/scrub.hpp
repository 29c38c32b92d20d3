// Takes the traces of one machine and one run out of PTX.
#pragma once

#include <functional>
#include <string>

namespace cubinet {

// Names with internal linkage hold a hash of the source's absolute path. It becomes zeros.
void scrub_path_hashes(std::string& ptx);

// A file's name as debug information has it, since ptxas reads ASCII only.
std::string ascii_name(std::string name);

// Replaces the compile folder in debug information, gives each .file the name that `rename`
// returns for it, and drops the files' times.
void scrub_debug_paths(std::string& ptx, const std::string& folder,
                       const std::function<std::string(const std::string&)>& rename);

}  // namespace cubinet
