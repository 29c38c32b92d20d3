#include "load/usage_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

namespace cubinet {
namespace {

// One write for each line: many processes can share the file, and a crash loses nothing.
void append_once(const char* variable, const char* subject, const auto& make_line,
                 Warnings& warnings) {
  const char* path = secure_getenv(variable);
  if (path == nullptr || *path == '\0') return;
  const std::string line = make_line();
  static std::mutex mutex;
  static std::set<std::string> written;
  if (const std::lock_guard lock(mutex); !written.insert(path + line).second) return;

  const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  const ssize_t count = file < 0 ? -1 : write(file, line.data(), line.size());
  const int error = count < 0 ? errno : ENOSPC;
  if (file >= 0) close(file);
  if (count == std::ssize(line)) return;
  warnings.give({{subject, concat("cannot record ", subject, " in ", path, ": ",
                                  std::generic_category().message(error), ". Set ", variable,
                                  " to a file that can be written.")}});
}

}  // namespace

void record_usage(std::string_view kind, const std::string& set, const Variant& variant,
                  Warnings& warnings) {
  append_once(
      "CUBINET_USAGE", "usage", [&] { return usage::line(kind, set, variant); }, warnings);
}

void record_launch(const Candidate& artifact, Warnings& warnings) {
  const auto make_line = [&] {
    const Entry& entry = *artifact.entry;
    return concat(to_hex(digest_of(artifact.archive->read(entry.blob))), '\t', entry.target, '\t',
                  entry.variant.label(), '\t', artifact.archive->label(), '\n');
  };
  append_once("CUBINET_LAUNCH_LOG", "launches", make_line, warnings);
}

}  // namespace cubinet
