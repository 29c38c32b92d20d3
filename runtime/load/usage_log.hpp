#pragma once

#include "format/usage.hpp"
#include "load/warnings.hpp"

namespace cubinet {

// Appends a line to the file that CUBINET_USAGE names, if it names one. Thread-safe.
void record_usage(std::string_view kind, const std::string& set, const Variant& variant,
                  Warnings& warnings);

}  // namespace cubinet
