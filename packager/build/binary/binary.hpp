#pragma once

#include <vector>

#include "format/records.hpp"
#include "select/target.hpp"

namespace cubinet {

// What a cubin or PTX file says about itself. The readers of both kinds give this, so the code that
// builds or imports an artifact need not know which it has.
struct Binary {
  Target target;
  std::vector<Compiled> kernels;
};

}  // namespace cubinet
