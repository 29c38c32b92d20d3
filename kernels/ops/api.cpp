#include <cubinet_ops.h>

#include <cstdlib>
#include <cubinet_boundary.hpp>
#include <optional>

#include "ops/gemm.hpp"
#include "ops/layer.hpp"
#include "ops/lock.hpp"
#include "ops/steps.hpp"
#include "ops/trial.hpp"

using namespace cubinet;
using boundary::guard;
using boundary::not_null;

namespace {

cubinet_options with_own_lock(cubinet_options options) {
  if (options.name != nullptr || options.lock != nullptr) {
    throw Error(CUBINET_INVALID_ARGUMENT,
                "the operators have a name and lock of their own; leave those options NULL");
  }
  options.lock = ops::kLock;
  if (options.required == nullptr) {
    options.required = &ops::kLock;  // any address: an empty list, not the default one
    options.required_count = 0;
  }
  return options;
}

bool portable_by_environment() {
  const char* set = secure_getenv("CUBINET_PORTABLE");
  const std::string value = set == nullptr ? "" : set;
  if (value.empty() || value == "0") return false;
  if (value == "1") return true;
  throw Error(CUBINET_INVALID_ARGUMENT, "CUBINET_PORTABLE is '" + value + "'; set it to 1 or 0");
}

}  // namespace

struct cubinet_ops {
 public:
  explicit cubinet_ops(const cubinet_options& options) : set_(with_own_lock(options)) {}

  const Set& set() const { return set_; }

  ops::Queue queue(const cubinet_queue* given) {
    const cubinet_queue options = boundary::read(given, "queue");
    Device& chosen = device(options.device);
    const ops::Queue queue(chosen.toolbox(), options);
    if (!queue.portable_only()) chosen.settle();
    return queue;
  }

 private:
  class Device {
   public:
    Device(const Set& set, int ordinal, bool portable) : toolbox_(set, ordinal) {
      if (portable) toolbox_.keep_to_portable();
    }

    ops::Toolbox& toolbox() { return toolbox_; }

    // Tries the adapter's kernels, once. In strict mode, a warning fails this call and all later
    // ones.
    void settle() {
      if (settled_) return;
      const std::lock_guard lock(mutex_);
      if (!verdict_) verdict_ = ops::try_adapter(toolbox_);
      if (!verdict_->warning.empty()) toolbox_.warn(verdict_->warning);
      if (!verdict_->trusted) toolbox_.keep_to_portable();
      settled_ = true;
    }

   private:
    ops::Toolbox toolbox_;
    std::mutex mutex_;
    std::optional<ops::Verdict> verdict_;
    std::atomic<bool> settled_ = false;
  };

  Device& device(int ordinal) {
    std::unique_lock lock(mutex_);
    if (const auto found = devices_.find(ordinal); found != devices_.end()) return found->second;
    lock.unlock();
    set_.start(ordinal);
    lock.lock();
    return devices_.try_emplace(ordinal, set_, ordinal, portable_).first->second;
  }

  Set set_;
  bool portable_ = portable_by_environment();
  std::mutex mutex_;
  std::map<int, Device> devices_;
};

namespace {

template <typename Args, typename Operator>
cubinet_status run(cubinet_ops* ops, const cubinet_queue* queue, const Args* args,
                   const Operator& enqueue) {
  return guard([&] { enqueue(not_null(ops, "ops")->queue(queue), boundary::read(args, "args")); });
}

}  // namespace

cubinet_status cubinet_ops_open(const cubinet_options* options, cubinet_ops** ops) {
  return guard([&] {
    *not_null(ops, "ops") = nullptr;
    *ops = new cubinet_ops(boundary::read(options, "options"));
  });
}

void cubinet_ops_close(cubinet_ops* ops) { delete ops; }

cubinet_set* cubinet_ops_set(cubinet_ops* ops) {
  return ops == nullptr ? nullptr : ops->set().handle();
}

cubinet_status cubinet_gemm(cubinet_ops* ops, const cubinet_queue* queue,
                            const cubinet_gemm_args* args) {
  return run(ops, queue, args,
             [](const ops::Queue& on, const cubinet_gemm_args& given) { ops::gemm(on, given); });
}

cubinet_status cubinet_gemm_workspace(cubinet_ops* ops, const cubinet_queue* queue,
                                      const cubinet_gemm_args* args, size_t* bytes) {
  return run(ops, queue, args, [&](const ops::Queue& on, const cubinet_gemm_args& given) {
    *not_null(bytes, "bytes") = ops::gemm_workspace(on, given);
  });
}

cubinet_status cubinet_gemm_plan(cubinet_ops* ops, const cubinet_queue* queue,
                                 const cubinet_gemm_args* args, cubinet_plan* plan) {
  return run(ops, queue, args, [&](const ops::Queue& on, const cubinet_gemm_args& given) {
    boundary::write(ops::describe_plan(on, given), plan, "plan");
  });
}

cubinet_status cubinet_quantize_fp8(cubinet_ops* ops, const cubinet_queue* queue,
                                    const cubinet_quantize_args* args) {
  return run(ops, queue, args, [](const ops::Queue& on, const cubinet_quantize_args& given) {
    ops::quantize(on, given);
  });
}

cubinet_status cubinet_moe_route(cubinet_ops* ops, const cubinet_queue* queue,
                                 const cubinet_route_args* args) {
  return run(ops, queue, args, ops::route);
}

cubinet_status cubinet_moe_permute(cubinet_ops* ops, const cubinet_queue* queue,
                                   const cubinet_permute_args* args) {
  return run(ops, queue, args, ops::permute);
}

cubinet_status cubinet_moe_combine(cubinet_ops* ops, const cubinet_queue* queue,
                                   const cubinet_combine_args* args) {
  return run(ops, queue, args, ops::combine);
}

cubinet_status cubinet_moe_workspace(const cubinet_moe_args* args, size_t* bytes) {
  return guard(
      [&] { *not_null(bytes, "bytes") = ops::workspace_size(boundary::read(args, "args")); });
}

cubinet_status cubinet_moe(cubinet_ops* ops, const cubinet_queue* queue,
                           const cubinet_moe_args* args) {
  return run(ops, queue, args, ops::run_layer);
}
