// The part of PyTorch's stable C ABI that the operators use.
//
// PyTorch keeps these functions unchanged between releases. They are looked up in the PyTorch that
// the process has imported, so this module is built and imported without one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace cubinet::native {

struct TensorHandle;
struct LibraryHandle;
struct StringHandle;
struct ListHandle;

// PyTorch's StableIValue: a number's bits, or a handle that its receiver owns. An optional is null
// or points to another of these.
using Boxed = uint64_t;
using BoxedKernel = void (*)(Boxed* stack, uint64_t arguments, uint64_t results);

// Each function that returns a status gives 0 on success.
struct TorchAbi {
  using Status = int32_t;

  Status (*init_fragment)(const char* space, const char* file, uint32_t line, LibraryHandle**);
  Status (*init_impl)(const char* space, const char* key, const char* file, uint32_t line,
                      LibraryHandle**);
  Status (*define)(LibraryHandle*, const char* schema);
  Status (*implement)(LibraryHandle*, const char* name, BoxedKernel, uint64_t version);

  Status (*call)(const char* name, const char* overload, Boxed* stack, uint64_t version);
  bool (*is_grad_enabled)();

  Status (*copy_handle)(TensorHandle*, TensorHandle**);
  Status (*is_defined)(TensorHandle*, bool*);
  Status (*is_contiguous)(TensorHandle*, bool*);
  Status (*get_data)(TensorHandle*, void**);
  Status (*get_dim)(TensorHandle*, int64_t*);
  Status (*get_sizes)(TensorHandle*, int64_t**);
  Status (*get_strides)(TensorHandle*, int64_t**);
  Status (*get_dtype)(TensorHandle*, int32_t*);
  Status (*get_device_type)(TensorHandle*, int32_t*);
  Status (*get_device_index)(TensorHandle*, int32_t*);
  Status (*empty_strided)(int64_t dim, const int64_t* sizes, const int64_t* strides, int32_t dtype,
                          int32_t device_type, int32_t device, TensorHandle**);
  Status (*delete_tensor)(TensorHandle*);

  Status (*string_data)(StringHandle*, const char**);
  Status (*delete_string)(StringHandle*);
  Status (*new_list)(size_t capacity, ListHandle**);
  Status (*list_size)(ListHandle*, size_t*);
  Status (*list_item)(ListHandle*, size_t index, Boxed*);
  Status (*list_append)(ListHandle*, Boxed);
  Status (*delete_list)(ListHandle*);
  Status (*delete_boxed)(Boxed*);  // null in releases that make an optional with `new`

  // From the C++ library that PyTorch uses. A wheel of cubinet has a private copy of its own, whose
  // exceptions should not be caught by another.
  void (*throw_invalid_argument)(const char*);
  void (*throw_runtime_error)(const char*);

  int32_t cpu;
  int32_t cuda;
};

// The release whose layout of boxed values this module expects: 2.11.
constexpr uint64_t kTorchVersion = uint64_t{2} << 56 | uint64_t{11} << 48;

// Throws unless PyTorch 2.11 or later has been imported.
const TorchAbi& torch_abi();

// The result of one of the functions that give a constant, such as "aoti_torch_dtype_float32".
int32_t torch_constant(const char* function);

// This thread's stream on a device. There is none if PyTorch has no CUDA, or cannot start it.
std::optional<void*> torch_stream(int device);
// The same, but it throws if there is none.
void* current_torch_stream(int device);

}  // namespace cubinet::native
