// What cubinet puts beside the caches for the command to run: the agent, the watcher, and scripts
// that stand in for compilers. JITs ask a compiler for its version even when they find their work
// done, so a recording keeps the answers, and a server needs no compiler.
#pragma once

#include "record/events.hpp"
#include "record/fit.hpp"

namespace cubinet {

// What this machine's compilers say to the questions that the command asked, and to those that a
// JIT may ask only on another machine.
std::vector<Answer> ask_compilers(const Observations& seen);

// Adds those answers whose questions have none yet.
void add_new_answers(const std::vector<Answer>& from, std::vector<Answer>& into);

struct ToolOptions {
  bool watches_compilers = false;
  bool is_recording = false;
  bool explains = false;
};

// Writes the tools into a folder of `root` that is named by their content, and adds the variables
// that lead to them.
void install_tools(const fs::path& root, const std::vector<Jit>& jits, const Fit& fit,
                   const ToolOptions& options, Installation& installation,
                   Environment& environment);

}  // namespace cubinet
