// What a program holds: the operators' kernel set, and the state of each device that it has used.
#pragma once

#include <optional>

#include "ops/moe/catalog.hpp"
#include "ops/selfcheck/selfcheck.hpp"

struct cubinet_ops {
 public:
  // What one call of an operator works with.
  struct Call {
    cubinet::ops::Queue queue;
    cubinet::ops::Planner& planner;
    cubinet::ops::ExpertCatalog& experts;
  };

  explicit cubinet_ops(const cubinet_options& options);

  const cubinet::Set& set() const { return set_; }

  // The first call for a device starts it, and the first that may use tuned kernels checks them.
  Call begin(const cubinet_queue& options);

 private:
  struct DeviceState {
    DeviceState(const cubinet::Set& set, int ordinal) : device(set, ordinal) {}
    void selfcheck_once();

    cubinet::ops::Device device;
    cubinet::ops::Planner planner{device};
    cubinet::ops::ExpertCatalog experts;
    std::mutex mutex;  // guards `result`
    std::optional<cubinet::ops::SelfcheckResult> result;
    std::atomic<bool> checked = false;
  };

  cubinet::Set set_;
  bool portable_;
  cubinet::ops::Memo<int, std::unique_ptr<DeviceState>> devices_;
};
