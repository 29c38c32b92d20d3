#pragma once

#include "build/manifest/manifest.hpp"

namespace cubinet {

// Reads a `flags` list into `settings`. -D and -I become defines and include folders, since nvcc
// would pass their values through a shell. -U takes back the defines so far. Flags that cubinet
// must control are mistakes.
void read_flags(Document& document, const std::vector<Node>& list, Settings& settings);

void add_define(Document& document, const Node& node, const std::string& name,
                const std::string& value, Settings& settings);

// Throws if a folder or a macro is wrong.
void add_from_command_line(const Additions& additions, Settings& settings);

bool asks_for_device_debug(const std::vector<std::string>& flags);
bool asks_for_line_info(const std::vector<std::string>& flags);

}  // namespace cubinet
