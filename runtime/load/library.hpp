#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "load/driver.hpp"

namespace cubinet {

// One cubin or PTX module in the driver. Its kernels own it together.
struct LoadedLibrary {
  explicit LoadedLibrary(const Driver& given) : driver(given) {}
  LoadedLibrary(const LoadedLibrary&) = delete;
  ~LoadedLibrary() {
    if (handle != nullptr) driver.library_unload(handle);
  }

  const Driver& driver;
  std::mutex mutex;  // held while `handle` is being set
  void* handle = nullptr;
};

// Gives the kernels of one module the same library, and so the same globals.
class SharedLibraries {
 public:
  // It is not loaded yet if no other kernel holds it.
  std::shared_ptr<LoadedLibrary> library_for(const Candidate& candidate, const Driver& driver);

 private:
  std::mutex mutex_;
  std::map<std::tuple<const Archive*, uint32_t, std::string>, std::weak_ptr<LoadedLibrary>> held_;
};

}  // namespace cubinet
