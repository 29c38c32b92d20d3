// Launches a kernel with Python values.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loader/arguments.hpp"
#include "loader/kernel.hpp"

namespace cubinet::native {

// What every launch of one kernel shares. It never changes, so threads may share it.
//
// Python's own values and PyTorch's tensors are converted here. For any other object, such as a
// NumPy number, a CuPy array or a stream, a launch asks the module cubinet._loader.arguments.
struct Launcher {
  static constexpr const char* kCapsule = "cubinet.launcher";

  Object capsule;  // keeps `kernel` alive
  const SharedKernel* kernel;
  std::string name;
  int device;
  std::vector<Parameter> parameters;
  std::vector<size_t> sizes;  // of the parameters
  size_t total_size;
  Object conversions;  // that module
  Object torch_map;    // its class TorchMap
};

std::unique_ptr<Launcher> new_launcher(PyObject* kernel, const std::string& name, int device,
                                       std::vector<Parameter> parameters, PyObject* conversions);

// The parameters are those of Kernel.launch, whose variadic ones come as a tuple.
void launch(const Launcher& launcher, PyObject* grid, PyObject* block, PyObject* arguments,
            PyObject* stream, PyObject* cluster, PyObject* shared_memory, bool dependent);

// As torch.cuda.current_stream(device).cuda_stream, which takes longer than a launch.
uintptr_t torch_stream_handle(int device);

}  // namespace cubinet::native
