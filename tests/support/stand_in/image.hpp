// What the stand-in understands of a cubin or PTX module. It has its own copy of the target rules,
// so that tests compare the runtime's with something other than themselves.
#pragma once

#include <cuda.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stand_in {

struct Image {
  struct Kernel {
    std::vector<uint32_t> argument_sizes;
    uint32_t static_shared = 0;
    uint32_t registers = 0;  // unknown for PTX
  };

  bool ptx = false;
  int capability = 0;
  std::string suffix;     // "", "a" or "f"
  int driver_needed = 0;  // 1000 * major + 10 * minor
  std::map<std::string, Kernel> kernels;
  std::map<std::string, size_t> global_sizes;

  static std::optional<Image> read(const void* code);

  std::string target() const;
  // What cuLibraryGetKernel answers on this device.
  CUresult check(int device, int driver) const;
};

}  // namespace stand_in
