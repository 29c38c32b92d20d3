#include "common/system/child.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <set>
#include <utility>

#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

using std::chrono::milliseconds;

// Read before main() changes any, because the command must start with the same ones ignored.
const sigset_t ignored_at_start = [] {
  sigset_t ignored;
  sigemptyset(&ignored);
  for (int number = 1; number < SIGRTMIN; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
      sigaddset(&ignored, number);
    }
  }
  return ignored;
}();

[[noreturn]] void become(const std::vector<std::string>& words, const Environment& environment,
                         const sigset_t& mask) {
  // SIGKILL cannot be passed on, so the kernel does it.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int number = 1; number < SIGRTMIN; ++number) {
    std::signal(number, sigismember(&ignored_at_start, number) == 1 ? SIG_IGN : SIG_DFL);
  }
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  for (const auto& [name, value] : environment) {
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int error = errno;
  std::fprintf(stderr, "cubinet: cannot run %s: %s. Check the command after '--'.\n", arguments[0],
               std::strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

// The processes whose parent is this one, with their names.
std::map<pid_t, std::string> children() {
  std::map<pid_t, std::string> found;
  std::error_code ignored;
  for (const auto& process : fs::directory_iterator("/proc", ignored)) {
    const pid_t pid = std::strtol(process.path().filename().c_str(), nullptr, 10);
    // "pid (name) state parent ..."
    const std::string stat = pid > 0 ? try_read_file(process.path() / "stat").value_or("") : "";
    const size_t open = stat.find('(');
    const size_t close = stat.rfind(')');
    if (close == std::string::npos) continue;
    const std::vector<std::string> rest = split(stat.substr(close + 1), " ");
    if (rest.size() > 1 && rest[1] == std::to_string(getpid())) {
      found[pid] = stat.substr(open + 1, close - open - 1);
    }
  }
  return found;
}

}  // namespace

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::vector<std::string> current_environment() {
  std::vector<std::string> all;
  for (char** each = environ; *each != nullptr; ++each) all.emplace_back(*each);
  return all;
}

int Ending::pass_on() const {
  if (signal == 0) return exit_code;
  // A core dump of this process would only replace the command's.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  return 128 + signal;  // the first process of a container cannot signal itself
}

Child::Child(const std::vector<std::string>& words, const Environment& environment, int kept) {
  sigemptyset(&relayed_);
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGPIPE, SIGCHLD}) {
    sigaddset(&relayed_, number);
  }
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) sigaddset(&relayed_, number);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &relayed_, &previous_mask_);
  throw_if_interrupted();
  // Workers that outlive the command become this process's children, so it can wait for them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ < 0) io_failure("run", words[0]);
  if (pid_ > 0) return;
  fcntl(kept, F_SETFD, 0);
  become(words, environment, previous_mask_);
}

Child::~Child() {
  // What is still pending was meant for the command.
  const timespec now{};
  while (sigtimedwait(&relayed_, nullptr, &now) > 0) {
  }
  sigprocmask(SIG_SETMASK, &previous_mask_, nullptr);
}

void Child::relay(milliseconds timeout, const std::vector<pid_t>& receivers) {
  const timespec limit{timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
  siginfo_t info{};
  const int number = sigtimedwait(&relayed_, &info, &limit);
  if (number <= 0 || number == SIGCHLD || info.si_pid == getpid()) return;
  asked_to_stop_ |= number == SIGINT || number == SIGTERM;
  hung_up_ |= number == SIGHUP && sigismember(&ignored_at_start, SIGHUP) == 0;
  // The terminal signals the whole process group, and a second Ctrl-C would cut a shutdown short.
  // A hang-up goes to the session's leader alone.
  const bool from_terminal =
      info.si_code == SI_KERNEL && (number != SIGHUP || getsid(0) != getpid());
  for (const pid_t receiver : receivers) {
    if (!from_terminal || getpgid(receiver) != getpgrp()) kill(receiver, number);
  }
}

bool Child::reap() {
  int status = 0;
  pid_t ended = 0;
  while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
    if (ended == pid_) status_ = status;
  }
  return ended == 0;
}

Ending Child::wait(const Poll& poll) {
  using Clock = std::chrono::steady_clock;
  auto due = Clock::now() + milliseconds(1000);
  while (!status_) {
    if (Clock::now() >= due) due = Clock::now() + (poll ? poll() : milliseconds(60'000));
    relay(std::max(milliseconds(1), std::chrono::ceil<milliseconds>(due - Clock::now())), {pid_});
    reap();
  }
  const int signal = WIFSIGNALED(*status_) ? WTERMSIG(*status_) : 0;
  const int code = signal == 0 ? WEXITSTATUS(*status_) : 0;
  const bool obeyed = signal == 0 ? code == 0 || code == 128 + SIGHUP : signal == SIGHUP;
  return {code, signal, asked_to_stop_ || (hung_up_ && obeyed), hung_up_};
}

void Child::wait_for_workers() {
  const auto start = std::chrono::steady_clock::now();
  auto unstopped = start;  // the last time at which no stop had been asked for
  std::set<pid_t> told;
  bool announced = false;
  while (reap()) {
    std::vector<pid_t> workers;
    std::vector<std::string> names;
    for (const auto& [pid, name] : children()) {
      workers.push_back(pid);
      names.push_back(fmt::format("{} ({})", name, pid));
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > std::chrono::seconds(2) && !std::exchange(announced, true)) {
      say(fmt::format("waiting for {} to end. Ctrl-C and SIGTERM are passed on.",
                      fmt::join(names, ", ")));
    }
    // A shell that was told to stop does not tell the server that it started, and its background
    // jobs ignore Ctrl-C.
    if (!asked_to_stop_ && !hung_up_) unstopped = std::chrono::steady_clock::now();
    const auto overdue = std::chrono::steady_clock::now() - unstopped;
    for (const pid_t worker : workers) {
      if (overdue > std::chrono::seconds(10) && told.insert(worker).second) kill(worker, SIGTERM);
      if (overdue > std::chrono::seconds(60)) kill(worker, SIGKILL);
    }
    relay(milliseconds(200), workers);
  }
}

}  // namespace cubinet
