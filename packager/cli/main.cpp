#include <csignal>
#include <cstdio>

#include "cli/command_line.hpp"
#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/process.hpp"

namespace cubinet {
namespace {

int run_command(int count, char** words) {
  try {
    // A file-size limit then shows as a failed write, like a full disk.
    std::signal(SIGXFSZ, SIG_IGN);
    const int status = run_command_line(count, words);
    if (std::fflush(stdout) != 0) io_failure("write", "the output");
    return status;
  } catch (const Error& error) {
    std::fprintf(stderr, "cubinet: %s\n", printable(error.what()).c_str());
    return error.status() == CUBINET_INVALID_ARGUMENT ? 2 : 1;
  } catch (const std::bad_alloc&) {
    std::fputs("cubinet: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cubinet: %s\n", printable(error.what()).c_str());
  }
  return 1;
}

}  // namespace
}  // namespace cubinet

int main(int count, char** words) {
  const int status = cubinet::run_command(count, words);
  // Dying of the signal, now that all is cleaned up, lets a calling script stop too.
  if (const int number = cubinet::interrupt_signal()) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  return status;
}
