// The few CUDA driver calls the loader makes, declared here so that it builds without a toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "select/selection.hpp"

namespace cubinet {

struct LaunchAttribute {
  enum Id : uint32_t {
    cooperative = 2,
    cluster_dimension = 4,
    programmatic_stream_serialization = 6
  };
  Id id;
  alignas(8) uint32_t value[16];
};

struct LaunchConfig {
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_memory;
  void* stream;
  const LaunchAttribute* attributes;
  uint32_t attribute_count;
};

enum class KernelAttribute : int { max_dynamic_shared_memory = 8, non_portable_cluster_size = 14 };

class Driver {
 public:
  // Opens and initialises the driver on first use. A failure is tried again by the next call.
  static const Driver& get();

  void* symbol(const char* name) const;
  std::string error_text(int result) const;
  void check(int result, const char* doing) const;
  int device_count() const;
  Device describe(int ordinal) const;
  // Whether the stream is being captured into a graph, or the driver cannot say.
  bool may_be_capturing(void* stream) const;

  int (*device_get)(int* device, int ordinal) = nullptr;
  int (*primary_context_retain)(void** context, int device) = nullptr;
  int (*primary_context_release)(int device) = nullptr;
  int (*context_get_device)(int* device) = nullptr;
  int (*context_push)(void* context) = nullptr;
  int (*context_pop)(void** context) = nullptr;
  int (*library_load)(void** library, const void* code, void*, void*, unsigned, void*, void*,
                      unsigned) = nullptr;
  int (*library_unload)(void* library) = nullptr;
  int (*library_get_kernel)(void** kernel, void* library, const char* name) = nullptr;
  int (*library_get_global)(void** address, size_t* size, void* library,
                            const char* name) = nullptr;
  int (*kernel_get_function)(void** function, void* kernel) = nullptr;
  int (*kernel_set_attribute)(KernelAttribute, int value, void* kernel, int device) = nullptr;
  int (*launch)(const LaunchConfig*, void* kernel, const void* const* arguments, void*) = nullptr;

 private:
  Driver();
  template <typename Function>
  void bind(Function& function, const char* name) const {
    function = reinterpret_cast<Function>(symbol(name));
  }

  void* library_;
  int (*stream_is_capturing_)(void* stream, int* status) = nullptr;
};

}  // namespace cubinet
