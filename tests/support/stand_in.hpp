// Controls the stand-in driver: a libcuda.so.1 that checks and records calls but runs no kernel.
// It is found at run time, so one test program serves both it and a real driver.
//
// Programs that do not use this header configure it with words in CUBINET_STAND_IN:
//   cc=9.0,10.3   a device of each capability (default: one 9.0)
//   driver=12.8   the driver's CUDA version (default: 13.0)
//   stub          behave as the toolkit's stub library
//   no-device     a driver that sees no GPU
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace stand_in {

struct Device {
  int capability = 90;  // 10 * major + minor
  int multiprocessors = 132;
  int shared_memory = 0;  // the opt-in limit in bytes; 0: that of real devices of this capability
  int largest_cluster = 16;        // that its partition has room for, as under MIG
  int usable_multiprocessors = 0;  // by a stream, as in a green context; default: all
};

using Triple = std::array<uint32_t, 3>;

struct Launch {
  std::string symbol;
  std::string target;  // "sm_90a", "compute_80"
  int device = 0;
  Triple grid{};
  Triple block{};
  Triple cluster{1, 1, 1};
  uint32_t shared_memory = 0;
  bool dependent = false;
  bool cooperative = false;
  void* stream = nullptr;
  std::vector<std::string> arguments;  // the bytes of each
};

struct Config {
  std::vector<Device> devices{Device{}};
  int driver = 13000;  // 1000 * major + 10 * minor
  bool stub = false;
  std::function<void(const Launch&)> run;  // stands for the kernels; it must not call the driver
  void* capturing = nullptr;               // a stream that is said to be under graph capture
  char model[16] = "GPU";                  // in each device's name
};

struct Counts {
  int initialisations = 0;
  int images = 0;     // handed to cuLibraryLoadData, accepted or not
  int libraries = 0;  // still loaded
  int retained = 0;   // references to primary contexts
};

class Control {
 public:
  // Describes a new machine and forgets all records. Close every kernel set first.
  virtual void reset(const Config& config = {}) = 0;
  // The launches since the last call.
  virtual std::vector<Launch> take_launches() = 0;
  virtual Counts counts() = 0;
  // Makes the next call of a driver function return this CUresult.
  virtual void fail_next(const std::string& function, int result) = 0;

 protected:
  ~Control() = default;
};

// Null if libcuda.so.1 is missing or is a real driver.
inline Control* find() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "stand_in_control");
  return entry == nullptr ? nullptr : reinterpret_cast<Control* (*)()>(entry)();
}

inline Control& control() {
  if (Control* found = find()) return *found;
  throw std::runtime_error("this test needs the stand-in: put build/stand-in on LD_LIBRARY_PATH");
}

}  // namespace stand_in
