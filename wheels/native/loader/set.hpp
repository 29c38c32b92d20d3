// Kernel sets, for cubinet.KernelSet.
#pragma once

#include <cubinet.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "python/object.hpp"

namespace cubinet::native {

// A cubinet_set that threads, copies of a KernelSet and its kernels share.
//
// Each call holds a lease on the set, and closing drops the set's own. Whoever holds the last one
// unloads the kernels. Nobody waits, so a signal handler or a log handler may close the set that it
// interrupted. A set that is never closed stays loaded, since a CUDA graph may hold its kernels.
// Only the GIL guards this state.
class SharedSet {
 public:
  static constexpr const char* kCapsule = "cubinet.set";

  class Lease {
   public:
    explicit Lease(SharedSet& set);  // throws if it is closed
    Lease(const Lease&) = delete;
    ~Lease() { set_.drop_lease(); }
    cubinet_set* get() const { return set_.handle_; }

   private:
    SharedSet& set_;
  };

  // `miss` is None, or is called as cubinet._loader.compiling.MissHandler is.
  SharedSet(cubinet_options options, std::string advice, PyObject* miss);
  void close();
  const std::string& advice() const { return advice_; }

 private:
  void drop_lease();

  cubinet_set* handle_ = nullptr;
  size_t leases_ = 1;
  bool closed_ = false;
  std::string advice_;  // for the error about a missing kernel
  Object miss_;
};

using Text = std::optional<std::string>;
using Texts = std::vector<std::string>;

std::vector<const char*> c_strings(const Texts& texts);

// `options` is a cubinet._loader.kernel_set.Options.
std::unique_ptr<SharedSet> open_set(PyObject* options);
void close_set(SharedSet& set);
void preload_set(SharedSet& set, int device, const Text& kernel);
Object profile_set(SharedSet& set, int device);

// These take the set's capsule, which each kernel keeps alive. A parameter is a name and a value.
Object find_kernel(PyObject* set, int device, const std::string& name, const Text& implementation,
                   const std::vector<Texts>& params);
Object list_kernels(PyObject* set, int device, const std::string& name);

}  // namespace cubinet::native
