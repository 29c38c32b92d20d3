// The figures that a report shows, whatever its form.
#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace cubinet {

// `name`, `version`, `size` and `unpacked`; `kernels`, a row for each implementation and target,
// largest first; `gpus`; `coverage`, with each kernel's usable `cubin` and `ptx` variants on each
// of those; `artifacts`; and the `parts` of a recording.
nlohmann::ordered_json summarise_archive(const std::string& path);

}  // namespace cubinet
