#include "build/pipeline/progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "format/text.hpp"

namespace cubinet {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

bool is_smart_terminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

Progress::Progress(size_t total) : total_(total), bar_(total > 0 && is_smart_terminal()) {
  if (bar_) draw("compiling");
}

Progress::~Progress() {
  if (bar_) std::fputs(kClearLine, stderr);
}

void Progress::draw(std::string_view what) const {
  constexpr size_t kWidth = 24;
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const size_t columns = window.ws_col == 0 ? 80 : window.ws_col;
  const std::string line =
      fmt::format("[{:<{}}] {}/{} {}", std::string(kWidth * done_ / total_, '#'), kWidth, done_,
                  total_, printable(what, ""));
  fmt::print(stderr, "{}{:.{}}", kClearLine, line, columns - 1);
}

void Progress::step(std::string_view what) {
  const std::lock_guard lock(mutex_);
  ++done_;
  if (bar_) {
    draw(what);
  } else {
    fmt::print(stderr, "[{}/{}] {}\n", done_, total_, printable(what, ""));
  }
}

void Progress::note(std::string_view text) {
  if (text.empty()) return;
  const std::lock_guard lock(mutex_);
  fmt::print(stderr, "{}{}{}", bar_ ? kClearLine : "", printable(text),
             text.ends_with('\n') ? "" : "\n");
  if (bar_) draw("");
}

}  // namespace cubinet
