#include "common/system/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr size_t kMaxLog = 64 << 20;

std::atomic<int> received_signal = 0;

std::vector<char*> pointers(const std::vector<std::string>& strings) {
  std::vector<char*> list;
  list.reserve(strings.size() + 1);
  for (const std::string& text : strings) list.push_back(const_cast<char*>(text.c_str()));
  list.push_back(nullptr);
  return list;
}

// Clears close-on-exec even if the two are the same descriptor.
bool redirect(int from, int to) { return dup2(from, to) == to && fcntl(to, F_SETFD, 0) == 0; }

// Runs in a child that still shares this process's memory, so it makes nothing but system calls.
// The child leads a process group, so that it can be killed with all it started.
[[noreturn]] void become_tool(char* const* arguments, char* const* environment, const char* folder,
                              int output, volatile int& error) {
  if (setpgid(0, 0) == 0 && redirect(output, STDOUT_FILENO) && redirect(output, STDERR_FILENO) &&
      redirect(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) &&
      (*folder == '\0' || chdir(folder) == 0)) {
    execve(arguments[0], arguments, environment);
  }
  error = errno;
  _exit(127);
}

// posix_spawn cannot change folder before glibc 2.29, and the wheels run on 2.28.
pid_t spawn(const Command& command, int output) {
  const std::vector<char*> arguments = pointers(command.arguments);
  const std::vector<char*> environment = pointers(command.environment);
  volatile int error = 0;
  // NOLINTBEGIN(*vfork,*Vfork,*unsafe-functions)
  const pid_t child = vfork();
  if (child == 0)
    become_tool(arguments.data(), environment.data(), command.folder.c_str(), output, error);
  // NOLINTEND(*vfork,*Vfork,*unsafe-functions)
  if (child < 0) io_failure("run", command.arguments[0]);
  if (error != 0) {
    waitpid(child, nullptr, 0);
    errno = error;
    io_failure("run", command.arguments[0]);
  }
  return child;
}

bool has_exited(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

void install_handlers() {
  struct sigaction action {};
  action.sa_handler = [](int number) { received_signal = number; };
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
    struct sigaction previous {};
    sigaction(number, nullptr, &previous);
    const bool under_nohup = number == SIGHUP && previous.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(number, &action, nullptr);
  }
  // If this stayed ignored, as a parent may leave it, every exit status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
}

}  // namespace

void catch_interrupts() {
  static std::once_flag caught;
  std::call_once(caught, install_handlers);
}

Outcome run(const Command& command) {
  catch_interrupts();
  throw_if_interrupted();
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) io_failure("run", command.arguments[0]);
  const Descriptor input(ends[0]);
  Descriptor output(ends[1]);
  const pid_t child = spawn(command, output.get());
  output.reset();

  Outcome outcome;
  const auto deadline = std::chrono::steady_clock::now() + command.timeout;
  pollfd pipe{input.get(), POLLIN, 0};
  while (received_signal == 0 && !outcome.timed_out) {
    const bool exited = has_exited(child);
    const bool closed = pipe.fd < 0;
    if (poll(&pipe, 1, exited ? 0 : closed ? 1 : 50) > 0) {
      char buffer[1 << 16];
      const ssize_t count = read(pipe.fd, buffer, sizeof buffer);
      if (count == 0) pipe.fd = -1;
      if (count > 0 && outcome.log.size() < kMaxLog) outcome.log.append(buffer, count);
    } else if (exited) {
      break;
    }
    outcome.timed_out = std::chrono::steady_clock::now() > deadline;
    // A program that is still running must not be left behind by an exception.
    try {
      if (command.is_wanted && !command.is_wanted()) break;
    } catch (const std::exception&) {
      break;
    }
  }
  kill(-child, SIGKILL);
  int status = 0;
  rusage usage{};
  while (wait4(child, &status, 0, &usage) < 0 && errno == EINTR) {
  }
  throw_if_interrupted();
  outcome.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  outcome.peak_memory = static_cast<uint64_t>(usage.ru_maxrss) << 10;
  return outcome;
}

int interrupt_signal() { return received_signal; }

void throw_if_interrupted() {
  if (received_signal != 0) stop("interrupted");
}

std::optional<fs::path> find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  const auto folders =
      contains(name, "/") ? std::vector<std::string>{"."} : split(path == nullptr ? "" : path, ":");
  for (const std::string& folder : folders) {
    fs::path candidate = fs::absolute(fs::path(folder) / name);
    std::error_code ignored;
    if (fs::is_regular_file(candidate, ignored) && access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace cubinet
