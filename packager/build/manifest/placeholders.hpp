#pragma once

#include <string>
#include <vector>

#include "format/records.hpp"

namespace cubinet {

// The names that `text` has in braces: {axis} and {axis.field}. Other braces are plain text.
std::vector<std::string> placeholders(std::string_view text);
std::string fill_in(std::string_view text, const std::vector<Param>& params);

}  // namespace cubinet
