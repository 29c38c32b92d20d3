#pragma once

#include "cli/report/summary.hpp"

namespace cubinet {

// One page that loads nothing else.
std::string render_html(const nlohmann::ordered_json& summary);
// Short enough for a CI job's summary.
std::string render_markdown(const nlohmann::ordered_json& summary);

}  // namespace cubinet
