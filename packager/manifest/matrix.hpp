#pragma once

#include <string>
#include <vector>

#include "format/records.hpp"
#include "manifest/document.hpp"

namespace cubinet {

using Params = std::vector<Param>;  // sorted by name

inline constexpr size_t kMaxVariants = 1'000'000;

// The variants of a `matrix`. `room` is how many the manifest may still add.
std::vector<Params> expand_matrix(Document& document, const Node& matrix, size_t room);

// The names that `text` has in braces: {axis} and {axis.field}. Other braces are plain text.
std::vector<std::string> placeholders(std::string_view text);
std::string fill_in(std::string_view text, const Params& params);

}  // namespace cubinet
