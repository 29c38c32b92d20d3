// The check at start-up of kernels that have never been run on the GPU they are meant for.
#pragma once

#include "ops/toolbox.hpp"

namespace cubinet::ops {

struct Verdict {
  bool trusted = true;
  std::string warning;
};

// Gives each of the adapter's variants a small problem, and compares its results with those of a
// portable kernel. It throws if it cannot tell: with no memory, or with the context lost.
Verdict try_adapter(Toolbox& toolbox);

}  // namespace cubinet::ops
