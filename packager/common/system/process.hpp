#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/system/files.hpp"

namespace cubinet {

// A program to run, for run() below. It gets this environment and nothing of the caller's, so that
// no stray variable can change what a compiler writes.
struct Command {
  std::vector<std::string> arguments;  // the first is the program's path
  std::vector<std::string> environment;
  fs::path folder;
  std::chrono::seconds timeout{60};
  std::function<bool()> is_wanted;  // if set, it is asked often; false kills the program
};

// How a Command ended. A failure is no exception here, since only the caller knows what it means.
struct Outcome {
  int exit_code = 0;
  int signal = 0;
  bool timed_out = false;
  std::string log;  // stdout and stderr
  uint64_t peak_memory = 0;

  bool succeeded() const { return exit_code == 0 && signal == 0 && !timed_out; }
};

// Runs a program, with no shell. Nothing that it started outlives the call. From the first call on,
// Ctrl-C and its kin end running programs and unwind the stack, in place of killing this process.
Outcome run(const Command& command);

// From now on, Ctrl-C and its kin are noted, for throw_if_interrupted() to act on.
void catch_interrupts();
// The signal that arrived, or 0.
int interrupt_signal();
void throw_if_interrupted();

// `name` itself if it has a slash, else its first match on PATH; absolute either way.
std::optional<fs::path> find_program(const std::string& name);

}  // namespace cubinet
