#include <cubinet_ops.h>

#include <cubinet_boundary.hpp>

#include "ops/gemm.hpp"
#include "ops/layer.hpp"
#include "ops/steps.hpp"

using namespace cubinet;
using boundary::guard;
using boundary::not_null;

namespace {

constexpr const char* kLock =
#include "kernels.lock.inc"
    ;

cubinet_options with_own_lock(cubinet_options options) {
  if (options.name != nullptr || options.lock != nullptr) {
    throw Error(CUBINET_INVALID_ARGUMENT,
                "the operators have a name and lock of their own; leave those options NULL");
  }
  options.lock = kLock;
  if (options.required == nullptr) {
    options.required = &kLock;  // any address: an empty list, not the default one
    options.required_count = 0;
  }
  return options;
}

}  // namespace

struct cubinet_ops {
 public:
  explicit cubinet_ops(const cubinet_options& options) : set_(with_own_lock(options)) {}

  const Set& set() const { return set_; }

  ops::Queue queue(const cubinet_queue* given) {
    const cubinet_queue options = boundary::read(given, "queue");
    return {toolbox(options.device), options};
  }

 private:
  ops::Toolbox& toolbox(int device) {
    std::unique_lock lock(mutex_);
    if (const auto found = toolboxes_.find(device); found != toolboxes_.end()) return found->second;
    lock.unlock();
    set_.start(device);
    lock.lock();
    return toolboxes_.try_emplace(device, set_, device).first->second;
  }

  Set set_;
  std::mutex mutex_;
  std::map<int, ops::Toolbox> toolboxes_;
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
