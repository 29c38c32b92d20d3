#include "load/usage_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

namespace cubinet {

// One write for each line: many processes can share the file, and a crash loses nothing.
void record_usage(std::string_view kind, const std::string& set, const Variant& variant,
                  Warnings& warnings) {
  const char* path = secure_getenv("CUBINET_USAGE");
  if (path == nullptr || *path == '\0') return;
  const std::string line = usage::line(kind, set, variant);
  static std::mutex mutex;
  static std::set<std::string> written;
  if (const std::lock_guard lock(mutex); !written.insert(path + line).second) return;

  const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  const ssize_t count = file < 0 ? -1 : write(file, line.data(), line.size());
  const int error = count < 0 ? errno : ENOSPC;
  if (file >= 0) close(file);
  if (count == std::ssize(line)) return;
  warnings.give({{"usage", concat("cannot record usage in ", path, ": ",
                                  std::generic_category().message(error),
                                  ". Set CUBINET_USAGE to a file that can be written.")}});
}

}  // namespace cubinet
