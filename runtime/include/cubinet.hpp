// Header-only C++17 wrapper of cubinet.h: ownership, exceptions and typed launches.
#pragma once

#include <cubinet.h>

#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

// Marks inline functions that launch. A program may have code with both kinds of default stream,
// and the linker must not take one kind for the other.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define CUBINET_LAUNCHES [[gnu::abi_tag("per_thread")]]
#else
#define CUBINET_LAUNCHES
#endif

namespace cubinet {

class Error : public std::runtime_error {
 public:
  Error(cubinet_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  cubinet_status status() const { return status_; }

 private:
  cubinet_status status_;
};

inline void check(cubinet_status status) {
  if (status != CUBINET_OK) throw Error(status, cubinet_last_error());
}

// A zeroed C API struct with its `size` set.
template <typename Struct>
Struct defaults() {
  Struct value{};
  value.size = sizeof value;
  return value;
}

struct DeviceVariable {
  void* address = nullptr;
  size_t size = 0;
};

// A CUtensorMap, for code that does not include cuda.h.
struct alignas(64) EncodedTensorMap {
  unsigned char bytes[128];
};

// Valid for as long as its Set.
class Kernel {
 public:
  explicit Kernel(cubinet_kernel* handle) : handle_(handle) {}
  cubinet_kernel* handle() const { return handle_; }

  cubinet_kernel_info info() const {
    auto info = defaults<cubinet_kernel_info>();
    check(cubinet_describe(handle_, &info));
    return info;
  }

  int64_t constant(const char* name) const {
    int64_t value = 0;
    check(cubinet_constant(handle_, name, &value));
    return value;
  }

  void* function() const {
    void* function = nullptr;
    check(cubinet_function(handle_, &function));
    return function;
  }

  DeviceVariable variable(const char* name) const {
    DeviceVariable found;
    check(cubinet_global(handle_, name, &found.address, &found.size));
    return found;
  }

  EncodedTensorMap tensor_map(const cubinet_tiling& tiling) const {
    EncodedTensorMap map;
    check(cubinet_tensor_map(handle_, &tiling, &map));
    return map;
  }

  // Checks the arguments' sizes. The launchers of `cubinet header` check their types too.
  template <typename... Arguments>
  CUBINET_LAUNCHES void launch(const cubinet_launch_config& config,
                               const Arguments&... arguments) const {
    const void* const pointers[] = {&arguments..., nullptr};
    const size_t sizes[] = {sizeof(Arguments)..., 0};
    check(cubinet_launch(handle_, &config, pointers, sizes, sizeof...(Arguments)));
  }

 private:
  cubinet_kernel* handle_;
};

class Set {
 public:
  explicit Set(const cubinet_options& options) : handle_(open(options), cubinet_close) {}
  explicit Set(const std::string& path, const char* lock = nullptr)
      : handle_(open(path.c_str(), lock), cubinet_close) {}
  cubinet_set* handle() const { return handle_.get(); }

  void start(int device) const { check(cubinet_start(handle(), device)); }

  void preload(int device, const char* kernel = nullptr) const {
    check(cubinet_preload(handle(), device, kernel));
  }

  Kernel find(int device, const char* name, std::initializer_list<cubinet_param> params = {},
              const char* implementation = nullptr) const {
    cubinet_kernel* kernel = nullptr;
    check(cubinet_find(handle(), device, name, implementation, params.begin(), params.size(),
                       &kernel));
    return Kernel(kernel);
  }

  std::vector<Kernel> list(int device, const char* name) const {
    cubinet_kernel* const* kernels = nullptr;
    size_t count = 0;
    check(cubinet_list(handle(), device, name, &kernels, &count));
    return std::vector<Kernel>(kernels, kernels + count);
  }

  cubinet_profile profile(int device) const {
    auto profile = defaults<cubinet_profile>();
    check(cubinet_get_profile(handle(), device, &profile));
    return profile;
  }

 private:
  static cubinet_set* open(const cubinet_options& options) {
    cubinet_set* set = nullptr;
    check(cubinet_open(&options, &set));
    return set;
  }

  static cubinet_set* open(const char* path, const char* lock) {
    auto options = defaults<cubinet_options>();
    options.paths = &path;
    options.path_count = 1;
    options.lock = lock;
    return open(options);
  }

  std::unique_ptr<cubinet_set, void (*)(cubinet_set*)> handle_;
};

}  // namespace cubinet
