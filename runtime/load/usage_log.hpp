#pragma once

#include "format/usage.hpp"
#include "load/warnings.hpp"

namespace cubinet {

// Appends a line to the file that CUBINET_USAGE names, if it names one. Thread-safe.
void record_usage(std::string_view kind, const std::string& set, const Variant& variant,
                  Warnings& warnings);

// The same for CUBINET_LAUNCH_LOG. The line has the digest of the artifact's code, its target, its
// variant and its archive, separated by tabs. cubinet-check's report is made from these.
void record_launch(const Candidate& artifact, Warnings& warnings);

}  // namespace cubinet
