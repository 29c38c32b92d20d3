// Reads where a tensor lies, by the DLPack protocol.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "python/object.hpp"

namespace cubinet::native {

// What a launch needs to know of a tensor.
struct Memory {
  uint64_t address;
  bool contiguous;
  std::string_view dtype;  // as PyTorch names it
};

bool is_torch_tensor(PyObject* object);

// Describes a PyTorch tensor that is on this CUDA device, through DLPack's C exchange interface,
// which runs no Python. It gives nothing for any other object, for a rare dtype, and for a PyTorch
// that lacks that interface.
std::optional<Memory> read_torch_tensor(PyObject* object, int device);

// The fields of a cubinet._loader.arguments.Memory, from the result of __dlpack__. The capsule is
// only read, so it still releases the tensor when it goes.
Object read_dlpack(PyObject* capsule);

}  // namespace cubinet::native
