#pragma once

#include <set>
#include <string>
#include <string_view>

namespace cubinet {

// The mangled names in a cubin or PTX module that the source spells as `name`. An anonymous
// namespace is left out of that spelling, and spaces do not count.
std::set<std::string> symbols_named(std::string_view name, std::string_view code);

}  // namespace cubinet
