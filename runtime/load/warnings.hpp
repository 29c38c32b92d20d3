#pragma once

#include <cstdio>
#include <mutex>
#include <set>

#include "format/error.hpp"
#include "format/text.hpp"
#include "select/explain.hpp"

namespace cubinet {

// Gives each warning once or, in strict mode, throws it every time.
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
