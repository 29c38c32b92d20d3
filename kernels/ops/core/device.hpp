// One GPU: its size, its context, and the kernels that the archives hold for it. Thread-safe.
#pragma once

#include <cubinet.hpp>

#include <atomic>
#include <mutex>
#include <string_view>

#include "abi/element.hpp"
#include "ops/core/driver.hpp"
#include "ops/core/memo.hpp"

namespace cubinet::ops {

class Device {
 public:
  Device(const Set& set, int ordinal);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  int sms() const { return sms_; }
  int generation() const { return generation_; }  // the compute capability's first number

  // Whether the environment or a failed self-check has ruled out the tuned kernels.
  bool portable_only() const { return portable_only_; }
  void keep_to_portable() { portable_only_ = true; }

  // Each message is shown once. In strict mode, this throws instead.
  void warn(const std::string& message) const;

  bool has(const char* name) const;
  // All usable variants of a kernel. It throws if there is none.
  std::vector<Kernel> list(const char* name) const { return set_.list(ordinal_, name); }
  // A kernel with no parameter, or with only `type`. `name` must be a literal.
  Kernel kernel(const char* name, kernels::Element type = {});
  // A kernel with one parameter of another name. This is not remembered.
  Kernel kernel(const char* name, const char* parameter, const char* value) const;

  // While one lives, this thread's context is on the device: its own if that is, else the primary.
  class ContextGuard {
   public:
    explicit ContextGuard(Device& device);
    ContextGuard(const ContextGuard&) = delete;
    ContextGuard& operator=(const ContextGuard&) = delete;
    ~ContextGuard();

   private:
    const Driver& driver_;
    bool pushed_ = false;
  };

 private:
  const Driver& driver_ = driver();  // held, since a destructor must not look it up and throw
  const Set& set_;
  int ordinal_;
  int handle_ = 0;
  int sms_ = 0;
  int generation_ = 0;
  std::atomic<bool> portable_only_ = false;
  std::once_flag retained_;
  ContextHandle primary_ = nullptr;
  Memo<std::pair<std::string_view, kernels::Element>, Kernel> kernels_;
};

// Loads a kernel. False if the driver refuses it; cubinet_last_error then says why.
bool loads(const Kernel& kernel);

}  // namespace cubinet::ops
