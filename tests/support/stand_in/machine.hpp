// The stand-in's state, and the frame around each driver function.
#pragma once

#include <cuda.h>

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "support/stand_in.hpp"
#include "support/stand_in/image.hpp"

// cuda.h leaves these types incomplete. A CUfunction is a CUkernel here.
struct CUctx_st {
  int device = 0;
};

struct CUkern_st {
  struct Attributes {
    int dynamic_shared = 0;  // 0: the default limit
    bool large_clusters = false;
  };

  CUlib_st* library = nullptr;
  std::string symbol;
  std::map<int, Attributes> attributes;  // by device

  const stand_in::Image::Kernel& layout() const;
};

struct CUlib_st {
  stand_in::Image image;
  std::map<std::string, CUkern_st> kernels;
  std::map<std::pair<int, std::string>, std::string> globals;  // by device and symbol
};

namespace stand_in {

struct Machine final : Control {
  static Machine& get();

  void reset(const Config& fresh) override;
  std::vector<Launch> take_launches() override;
  Counts counts() override;
  void fail_next(const std::string& function, int result) override;

  bool has_device(int device) const { return device >= 0 && device < std::ssize(config.devices); }
  int shared_memory(int device) const;
  CUresult check(const Image& image, int device) const {
    return image.check(config.devices[device].capability, config.driver);
  }

  std::mutex mutex;
  Config config;
  std::deque<CUctx_st> primary_contexts;
  std::map<CUlibrary, std::unique_ptr<CUlib_st>> libraries;
  std::vector<Launch> launches;
  std::map<std::string, int> failures;
  Counts tally;
  int owner = 0;  // the process that initialised CUDA; a forked child cannot use it
};

// The calling thread's stack of contexts.
std::vector<CUcontext>& contexts();
// What a call returns before it looks at its arguments.
CUresult admit(Machine& machine, const std::string& function);

// Runs `body(machine)` as the driver function `function`.
template <typename Body>
CUresult call(const char* function, const Body& body) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  const CUresult refusal = admit(machine, function);
  return refusal != CUDA_SUCCESS ? refusal : body(machine);
}

// The same, for a function that needs a current context: runs `body(machine, device)`.
template <typename Body>
CUresult call_in_context(const char* function, const Body& body) {
  return call(function, [&](Machine& machine) {
    if (contexts().empty()) return CUDA_ERROR_INVALID_CONTEXT;
    return body(machine, contexts().back()->device);
  });
}

// Stores a function's result.
template <typename Place, typename Value>
CUresult answer(Place* place, const Value& value) {
  if (place == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *place = static_cast<Place>(value);
  return CUDA_SUCCESS;
}

}  // namespace stand_in
