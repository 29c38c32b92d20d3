#include "common/output/destination.hpp"

#include <deque>

#include "common/system/failure.hpp"

namespace cubinet {
namespace {

bool lists_own_descriptors(const fs::path& folder) {
  std::error_code absent;
  return fs::equivalent(folder, "/proc/self/fd", absent) ||
         fs::equivalent(folder, "/proc/thread-self/fd", absent);
}

}  // namespace

// fs::weakly_canonical will not do: it stops following links at the first missing folder, and
// leaves a link whose target does not exist yet.
Destination::Destination(const fs::path& given) {
  constexpr int kMaxLinks = 40;  // as in Linux
  const fs::path whole = fs::absolute(given);
  std::deque<fs::path> rest(whole.begin(), whole.end());
  for (int links = 0; !rest.empty();) {
    const fs::path name = std::move(rest.front());
    rest.pop_front();
    if (name.empty() || name == ".") continue;
    path = name == ".." ? path.parent_path() : path / name;
    std::error_code no_link;
    const fs::path target = fs::read_symlink(path, no_link);
    if (no_link) continue;
    if (rest.empty()) {
      via_link = true;
      if (lists_own_descriptors(path.parent_path())) descriptor = std::stoi(name);
      // The text of a link in /proc, such as "pipe:[7]", is no path. Only the kernel can follow it.
      const bool in_proc = path.native().starts_with("/proc/");
      if (descriptor >= 0 || (in_proc && fs::is_other(fs::status(path, no_link)))) return;
    }
    if (++links > kMaxLinks) {
      stop("cannot write {}: its symbolic links form a loop. Remove one.", given.string());
    }
    path = path.parent_path();
    rest.insert(rest.begin(), target.begin(), target.end());
  }
}

}  // namespace cubinet
