#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "load/kernel.hpp"

namespace cubinet {

// What cubinet_find was given, as a usage record has it.
Variant request_of(const std::string& name, const char* implementation,
                   std::span<const cubinet_param> params);

// A kernel set on one device. It chooses among the catalog's artifacts for that GPU and driver, and
// owns the cubinet_kernel of each usable variant. Constructing it is start-up: it loads one variant
// of each required kernel, or throws with every candidate's reason. Any other kernel name is looked
// up when it is first asked for. Thread-safe.
class DeviceSet {
 public:
  DeviceSet(const Catalog& catalog, Warnings& warnings, int ordinal);

  const std::vector<cubinet_kernel*>& list(const std::string& name);
  cubinet_kernel& find(const std::string& name, const char* implementation,
                       std::span<const cubinet_param> params);
  // Returns the kernels, all loaded.
  std::vector<cubinet_kernel*> preload(const char* name);
  // Adds to the counts and times in `profile`, and returns its `skipped` text.
  std::string profile(cubinet_profile& profile);

 private:
  // The variants of one kernel name.
  struct Family {
    std::vector<std::unique_ptr<cubinet_kernel>> owned;
    std::vector<cubinet_kernel*> usable;
    Selection rest;  // the variants that have no usable artifact

    Selection selection() const;
  };

  Family& family(const std::string& name);
  Selection load_one(const std::string& name);
  [[noreturn]] void refuse_kernel(const Variant& wanted);
  void warn_of_index_damage();

  const Catalog& catalog_;
  Warnings& warnings_;
  Gpu gpu_;
  SharedLibraries libraries_;
  std::mutex mutex_;  // guards the map; a Family does not change once made
  std::map<std::string, Family> families_;
};

}  // namespace cubinet
