// Chooses how to run a GEMM. This is pure: a problem and the variants at hand give ranked plans.
#pragma once

#include <cubinet.h>

#include <span>
#include <vector>

#include "abi/gemm.hpp"

namespace cubinet::ops {

// A variant, as its constants in the archive describe it.
struct Tiling {
  cubinet_kernel* kernel = nullptr;
  bool hopper = false;
  int rows = 0;
  int columns = 0;
  int threads = 0;
  int blocks = 0;  // per SM
  int max_split = 1;
};

// All that the choice depends on.
struct Shape {
  kernels::Element type{};
  kernels::Layout layout{};
  int m = 0;
  int n = 0;
  int steps = 0;
  int groups = 1;
  int expected_rows = 0;  // per group
  int sms = 0;
  bool capped = false;  // `sms` is the caller's limit, not the whole GPU
  bool portable_only = false;

  auto operator<=>(const Shape&) const = default;
};

struct Plan {
  Tiling tiling;
  int blocks = 0;
  int split = 1;
  bool paired = false;
  double cost = 0;

  int cluster() const { return paired ? 2 * split : split; }
};

// Best first. Portable variants follow all others.
std::vector<Plan> rank_plans(const Shape& shape, std::span<const Tiling> tilings);

}  // namespace cubinet::ops
