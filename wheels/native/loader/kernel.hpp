// One variant on one device, for cubinet.Kernel.
#pragma once

#include <cubinet.hpp>

#include <string>

#include "loader/set.hpp"
#include "python/bind.hpp"

namespace cubinet::native {

// A cubinet_kernel and the set that owns it. The handle is valid only under a lease on that set.
class SharedKernel {
 public:
  static constexpr const char* kCapsule = "cubinet.kernel";

  SharedKernel(PyObject* set, cubinet_kernel* handle)
      : capsule_(Object::borrow(set)), set_(FromPython<SharedSet>::read(set)), handle_(handle) {}

  SharedSet& set() const { return set_; }

  // Gives `body` a cubinet::Kernel, under a lease and without the GIL.
  template <typename Body>
  auto use(const Body& body) const {
    const SharedSet::Lease lease(set_);
    return without_gil([&] { return body(Kernel(handle_)); });
  }

 private:
  Object capsule_;  // keeps set_ alive
  SharedSet& set_;
  cubinet_kernel* handle_;
};

// A tuple of pairs of a name and a value.
Object new_params(const cubinet_param* params, size_t count);

Object describe_kernel(const SharedKernel& kernel);
// A C++ symbol as its source spells it, and any other as it is.
std::string demangle(const std::string& symbol);
int64_t read_constant(const SharedKernel& kernel, const std::string& name);
Object find_variable(const SharedKernel& kernel, const std::string& name);

// `memory` is a cubinet._loader.arguments.Memory, and `type` is the loader's name for its elements.
Object encode_tensor_map(const SharedKernel& kernel, PyObject* memory, const std::string& type,
                         const std::vector<uint32_t>& box, uint32_t swizzle);

}  // namespace cubinet::native
