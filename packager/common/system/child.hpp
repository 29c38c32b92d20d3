// Runs a user's command so that it behaves as if it had been started directly: it has this
// process's streams and terminal, and receives the signals that are sent to this process.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cubinet {

// Variables to set, on top of this process's. An empty value removes its variable.
using Environment = std::map<std::string, std::string>;

// Empty if the variable is not set.
std::string variable(const std::string& name);
// "NAME=value" for each of this process's variables.
std::vector<std::string> current_environment();

struct Ending {
  int exit_code = 0;
  int signal = 0;  // that killed the command
  // Whether it ended because this process was asked to end it. Servers also take SIGHUP for a
  // request to reload, so that counts only if the command died of it or then ended without a fault.
  bool stopped = false;
  bool hung_up = false;  // whether this process received SIGHUP

  bool succeeded() const { return exit_code == 0 && signal == 0; }
  // Ends this process of the command's signal, or returns its exit status.
  int pass_on() const;
};

class Child {
 public:
  // The command inherits the descriptor `kept`. If it cannot be started, it ends with a shell's
  // status for that: 127 or 126.
  Child(const std::vector<std::string>& words, const Environment& environment, int kept);
  Child(const Child&) = delete;
  ~Child();

  // `poll` is called now and then, and returns how long to wait before the next call.
  using Poll = std::function<std::chrono::milliseconds()>;
  Ending wait(const Poll& poll = {});
  // Waits for the processes that the command left behind, and passes signals on to them.
  void wait_for_workers();

 private:
  // Waits for a signal, and sends it to `receivers` unless it has reached them already.
  void relay(std::chrono::milliseconds timeout, const std::vector<pid_t>& receivers);
  // Collects the processes that have ended, and returns whether any still runs.
  bool reap();

  sigset_t relayed_{};
  sigset_t previous_mask_{};
  pid_t pid_ = 0;
  bool asked_to_stop_ = false;
  bool hung_up_ = false;
  std::optional<int> status_;
};

}  // namespace cubinet
