#pragma once

#include <mutex>

#include "load/driver.hpp"

namespace cubinet {

// One device, and a way to work in a context on it. The loader must not leave a thread in another
// context than it found, so each driver call that needs one runs inside a Scope. The primary
// context is retained on first need, and released with this object. Thread-safe.
class Gpu {
 public:
  explicit Gpu(int ordinal) : driver(Driver::get()), device(driver.describe(ordinal)) {
    driver.check(driver.device_get(&handle_, ordinal), "querying the device");
  }
  Gpu(const Gpu&) = delete;
  ~Gpu() {
    if (primary_ != nullptr) driver.primary_context_release(handle_);
  }

  int handle() const { return handle_; }

  // Keeps the thread's context if it is on this device; otherwise lends it the primary one.
  class Scope {
   public:
    explicit Scope(Gpu& gpu) : driver_(gpu.driver) {
      int current = -1;
      if (driver_.context_get_device(&current) == 0 && current == gpu.handle_) return;
      driver_.check(driver_.context_push(gpu.primary()), "entering the device's context");
      pushed_ = true;
    }
    Scope(const Scope&) = delete;
    ~Scope() {
      void* context = nullptr;
      if (pushed_) driver_.context_pop(&context);
    }

   private:
    const Driver& driver_;
    bool pushed_ = false;
  };

  const Driver& driver;
  const Device device;

 private:
  void* primary() {
    const std::lock_guard lock(mutex_);
    if (primary_ == nullptr) {
      driver.check(driver.primary_context_retain(&primary_, handle_), "creating a context");
    }
    return primary_;
  }

  int handle_ = 0;
  std::mutex mutex_;
  void* primary_ = nullptr;
};

}  // namespace cubinet
