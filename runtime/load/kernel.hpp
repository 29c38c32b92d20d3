#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "load/gpu.hpp"
#include "load/library.hpp"
#include "load/warnings.hpp"

namespace cubinet {

// A block that was read on a kernel's behalf.
struct UnpackedBlock {
  const Archive* archive = nullptr;
  uint32_t index = 0;
  Archive::Content content;
};

}  // namespace cubinet

// One variant on one device: the C API's kernel handle, which its DeviceSet owns. It has the
// variant's artifacts in order of preference, and loads on first use. If an artifact is damaged or
// the driver refuses it, the next is tried. Any thread may launch it.
struct cubinet_kernel {
 public:
  // `choice` must have a usable candidate.
  cubinet_kernel(cubinet::Choice choice, const cubinet::Catalog& catalog, cubinet::Gpu& gpu,
                 cubinet::SharedLibraries& libraries, cubinet::Warnings& warnings);
  cubinet_kernel(const cubinet_kernel&) = delete;

  const cubinet::Variant& variant() const { return choice_.variant(); }
  // The loaded artifact, or the one that will be tried next.
  const cubinet::Candidate& current() const { return *current_; }
  // The candidates, with what loading has found out about them.
  cubinet::Choice choice() const;
  cubinet_kernel_info info() const;
  bool loaded() const { return kernel_ != nullptr; }
  cubinet::Gpu& gpu() const { return gpu_; }
  // For reading that was done on its behalf.
  void count_reading(double seconds);

  // False if every candidate is damaged or refused.
  bool try_load(const cubinet::UnpackedBlock& ready = {});
  void load();
  // Loads it unless all candidates `agree`, since only loading shows which of them will run.
  void load_unless(
      const std::function<bool(const cubinet::Compiled&, const cubinet::Compiled&)>& agree);
  // Loads it for the program's own use, as opposed to preloading, and records that.
  void use();

  void* function();
  std::pair<void*, size_t> global(const char* name);
  void launch(const cubinet_launch_config& config, const void* const* arguments,
              std::span<const size_t> sizes);

 private:
  void attempt(cubinet::Candidate& candidate, const cubinet::UnpackedBlock& ready);
  void check_arguments(const void* const* arguments, std::span<const size_t> sizes) const;
  std::string variable_symbol(const char* name);
  bool can_be_dependent(void* stream) const;
  // Loading leaves this out: most preloaded variants never run, and it adds an eighth to a load.
  void allow(uint32_t shared_memory, uint64_t cluster_size);

  const cubinet::Catalog& catalog_;
  cubinet::Gpu& gpu_;
  cubinet::SharedLibraries& libraries_;
  cubinet::Warnings& warnings_;
  std::vector<cubinet_param> params_;

  mutable std::mutex mutex_;  // guards loading and attributes
  cubinet::Choice choice_;
  std::atomic<const cubinet::Candidate*> current_;
  std::atomic<void*> kernel_ = nullptr;  // set last, once all below is
  std::shared_ptr<cubinet::LoadedLibrary> library_;
  mutable std::map<const cubinet::Entry*, std::vector<const char*>> argument_types_;
  std::map<std::string, std::string> variable_symbols_;  // by name in the source
  bool always_dependent_ = false;
  bool cooperative_ = false;
  uint32_t default_threads_ = 0;
  uint32_t default_shared_memory_ = 0;
  std::atomic<uint32_t> allowed_shared_memory_ = 0;
  std::atomic<bool> large_clusters_ = false;
  std::atomic<bool> used_ = false;
  std::atomic<bool> launched_ = false;
  double read_seconds_ = 0;
  double driver_seconds_ = 0;
};
