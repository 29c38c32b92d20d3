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
  // One for each variable that several entries use, and one of them may write.
  std::set<std::string> warnings() const;

 private:
  struct Users {
    std::set<std::string> kernels;
    bool written = false;
  };
  std::map<std::tuple<fs::path, Target, std::string>, Users> users_;  // by source, too
};

}  // namespace cubinet
