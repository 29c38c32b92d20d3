// Each artifact has its own copy of the device globals. Kernels that would share a variable after
// one nvcc run then do not, and nothing else would say so.
#pragma once

#include <map>
#include <set>

#include "build/pipeline/work.hpp"

namespace cubinet {

class SharedGlobals {
 public:
  void add(const Unit& unit, const Artifact& artifact);
  // Throws if entries with no `module` use one variable and it is written. Warns if it may be, or
  // if only one of the entries has none. Entries that each have one have asked for their own
  // copies.
  void check() const;

 private:
  struct Users {
    std::set<std::string> kernels;
    std::set<std::string> without_module;
    Access access = Access::read;
  };
  std::map<std::tuple<fs::path, Target, std::string>, Users> users_;  // by source, too
};

}  // namespace cubinet
