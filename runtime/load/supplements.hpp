#pragma once

#include "load/device_set.hpp"

namespace cubinet {

// The archives that a program's miss handler has supplied for one device. Each is selected from
// under the set's own lock and rules.
class Supplements {
 public:
  Supplements(const Catalog& catalog, Warnings& warnings, int ordinal)
      : catalog_(catalog), warnings_(warnings), ordinal_(ordinal) {}

  // What was supplied for the same request before, or null.
  cubinet_kernel* earlier(const Variant& request);
  // Throws if the archive does not serve the request.
  cubinet_kernel& take(const std::string& path, const Variant& request,
                       const std::function<cubinet_kernel&(DeviceSet&)>& find);
  // As DeviceSet's.
  std::string profile(cubinet_profile& profile);

 private:
  struct Supplement {
    Catalog catalog;
    std::optional<DeviceSet> kernels;
  };

  const Catalog& catalog_;
  Warnings& warnings_;
  int ordinal_;
  std::mutex mutex_;
  // By content, so that the kernels of a module share it even if each is asked for by itself.
  std::map<Digest, std::unique_ptr<Supplement>> archives_;
  std::map<std::string, cubinet_kernel*> served_;  // by request
};

}  // namespace cubinet
