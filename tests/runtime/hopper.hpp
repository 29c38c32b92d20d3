// Test cases tagged [driver] run on the stand-in and on a real GPU of capability 9.0. Those also
// tagged [gpu] need the real one, and those tagged [stand-in] need the stand-in.
#pragma once

#include <cuda.h>

#include "runtime/program.hpp"
#include "support/stand_in.hpp"

#define CUBINET_QUOTED(name) #name
// A driver function, by the versioned name that cuda.h gives it.
#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(cubinet::test::driver_symbol(CUBINET_QUOTED(name)))

namespace cubinet::test {

void* driver_symbol(const char* name);

// Makes device 0's primary context current. Skips the whole run if there is no such GPU.
class Hopper {
 public:
  Hopper();
  Hopper(const Hopper&) = delete;
  ~Hopper();

  // Whether kernels really run, so that their results can be checked.
  const bool real = stand_in::find() == nullptr;
  // kCapacity zeroed ints on the device.
  int* out = nullptr;
  static constexpr size_t kCapacity = 1024;

  // Waits for the device, and gives the first `count` of `out`.
  std::vector<int> results(size_t count) const;
  // The one launch that the stand-in has seen since the last call.
  static stand_in::Launch only_launch();
  // Launches the `architecture` kernel, and tells which architecture its code was compiled for.
  int architecture_run_by(const Program& program) const;
};

// Resets the stand-in to a machine with a device of each capability.
stand_in::Control& machine(const std::vector<int>& capabilities = {90}, int driver = 13000);

}  // namespace cubinet::test
