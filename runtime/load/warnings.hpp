#pragma once

#include <cstdio>
#include <mutex>
#include <set>

#include "format/error.hpp"
#include "format/text.hpp"
#include "select/explain.hpp"

namespace cubinet {

// Where a kernel set's warnings go: to the program's callback, or else to stderr. Each topic is
// given once or, in strict mode, thrown every time. The callback runs under this object's lock, and
// so must not call the set. Thread-safe.
class Warnings {
 public:
  explicit Warnings(const cubinet_options& options)
      : strict_((options.flags & CUBINET_STRICT) != 0),
        callback_(options.warn),
        user_(options.warn_user) {}

  void give(const std::vector<Warning>& warnings) {
    for (const Warning& warning : warnings) give_one(warning);
  }

 private:
  void give_one(const Warning& warning) {
    if (strict_) fail(CUBINET_FALLBACK, "strict mode: ", warning.message);
    const std::lock_guard lock(mutex_);
    if (!given_.insert(warning.topic).second) return;
    const std::string message = printable(warning.message);
    if (callback_ != nullptr) {
      callback_(user_, message.c_str());
    } else {
      std::fprintf(stderr, "cubinet: warning: %s\n", message.c_str());
    }
  }

  bool strict_;
  void (*callback_)(void*, const char*);
  void* user_;
  std::mutex mutex_;
  std::set<std::string> given_;
};

}  // namespace cubinet
