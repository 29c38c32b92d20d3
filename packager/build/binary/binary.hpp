#pragma once

#include <vector>

#include "format/records.hpp"
#include "select/target.hpp"

namespace cubinet {

// What a cubin or PTX file says about itself.
struct Binary {
  Target target;
  std::vector<Compiled> kernels;
};

}  // namespace cubinet
