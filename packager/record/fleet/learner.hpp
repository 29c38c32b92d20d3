// Sends what a command compiles to a store, while the command runs.
//
// Each batch is packed into an outbox in the cache folder, and leaves it once the store has it. So
// what cannot be sent now is sent later, by this run or the next. A forked process does the work,
// because this one must go on passing signals to the command.
#pragma once

#include "record/fleet/storage.hpp"
#include "record/replay.hpp"

namespace cubinet {

class Learner {
 public:
  Learner(Replay& replay, Address store, std::vector<std::string> command,
          std::chrono::seconds timeout);

  // Starts a batch if there is one to send and the last one has ended. Never waits.
  void update(const std::vector<Finding>& findings);
  // Sends the rest, and waits for that.
  void finish();

 private:
  std::vector<std::string> unsent() const;
  bool wait_for_batch(std::chrono::milliseconds patience);
  void start_batch();
  void pack_batch();

  Replay& replay_;
  Address store_;
  std::vector<std::string> command_;
  std::chrono::seconds timeout_;
  CacheFolder outbox_;
  std::vector<Finding> pending_;
  // A JIT's other data is sent only with something that was compiled, or each start would add some.
  bool has_compiled_ = false;
  bool is_compile_pending_ = false;
  bool has_lost_work_ = false;
  Deadline next_try_;
  pid_t sender_ = 0;
  Descriptor
      sender_alive_;  // a pipe that the forked process holds open, and writes once it has packed
};

}  // namespace cubinet
