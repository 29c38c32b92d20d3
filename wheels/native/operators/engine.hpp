// The process's one cubinet_ops, which the first operator to run opens.
#pragma once

#include <cubinet_ops.h>

#include <cubinet.hpp>
#include <string>

#include "python/object.hpp"

namespace cubinet::native {

// The operators and their archives. They stay loaded until the process ends, since a CUDA graph may
// hold their kernels. PyTorch calls an operator without the GIL, and so must any other user.
struct Engine {
  cubinet_ops* ops;
  std::string advice;  // for the error about a missing kernel

  static const Engine& get();
  void check(cubinet_status status) const;
};

// PyTorch's current stream on the device, with the process's settings.
cubinet_queue current_queue(int device);

template <typename Args>
void enqueue(cubinet_status (*function)(cubinet_ops*, const cubinet_queue*, const Args*),
             int device, const Args& args) {
  const Engine& engine = Engine::get();
  const cubinet_queue queue = current_queue(device);
  engine.check(function(engine.ops, &queue, &args));
}

// For a query, which enqueues nothing.
cubinet_queue default_queue(int device);

// The rest is for Python. `locate` is cubinet._loader.operators.locate_kernels.
void set_locator(PyObject* locate);
void preload_operators(int device, bool on_torch_stream);
std::string gemm_implementation(int device);
int32_t get_max_sms();
void set_max_sms(int32_t count);
bool get_overlap();
void set_overlap(bool enabled);

}  // namespace cubinet::native
