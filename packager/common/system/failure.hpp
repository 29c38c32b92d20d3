#pragma once

#include <fmt/format.h>

#include <cubinet.hpp>

#include <string>

#include "format/text.hpp"

namespace cubinet {

template <typename... Args>
[[noreturn]] void stop(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(CUBINET_FAILED, fmt::format(format, std::forward<Args>(args)...));
}

// A mistake on the command line: exit status 2.
template <typename... Args>
[[noreturn]] void misuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(CUBINET_INVALID_ARGUMENT, fmt::format(format, std::forward<Args>(args)...));
}

// Puts a file's name before the runtime's errors about it. The packager's own already say where.
template <typename Read>
auto naming(const std::string& path, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.status() == CUBINET_FAILED) throw;
    stop("{}: {}", path, error.what());
  }
}

// Prints for a person. Use it, and not fmt::print, for any text that may hold a name.
template <typename... Args>
void print_text(std::FILE* stream, fmt::format_string<Args...> format, Args&&... args) {
  fmt::print(stream, "{}", printable(fmt::format(format, std::forward<Args>(args)...)));
}

// A line on stderr. A closed stream is no reason to stop, so this never throws for one.
inline void say(std::string_view message) {
  std::fputs(fmt::format("cubinet: {}\n", printable(message)).c_str(), stderr);
}

inline void warn(std::string_view message) { say(fmt::format("warning: {}", message)); }

}  // namespace cubinet
