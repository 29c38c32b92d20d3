// The files that the command carries within itself, so that it works wherever it is copied.
#pragma once

#include <span>
#include <string_view>

namespace cubinet {

struct EmbeddedFile {
  std::string_view path;  // within the folder of the tools
  std::string_view content;
};

// The agent's sources and the watcher. embed.cmake writes the definition.
std::span<const EmbeddedFile> embedded_files();

}  // namespace cubinet
