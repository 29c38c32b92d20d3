// All that the choice of a GEMM's plan depends on. Equal shapes get the same plan.
#pragma once

#include <algorithm>

#include "abi/format.hpp"
#include "ops/core/elements.hpp"

namespace cubinet::ops {

using kernels::Layout;

// The part of D that a block, or a cluster of them, computes at a time.
struct Tile {
  int rows = 0;
  int columns = 0;

  bool operator==(const Tile&) const = default;
};

struct Shape {
  Element type{};
  Layout layout{};
  int m = 0;
  int n = 0;
  int steps = 0;  // along K, of kStepBytes each
  int groups = 1;
  int expected_rows = 0;  // per group
  int sms = 0;
  bool capped = false;  // `sms` is the caller's limit, not the whole GPU
  bool portable_only = false;
  bool has_workspace = false;
  size_t room = 0;  // the bytes of workspace that a dense plan may use
  bool fp32_result = false;
  bool other_scales = false;  // than the format's own, with B's packed

  const kernels::GemmFormat& format() const { return kernels::format_of(type); }
  bool dense() const { return layout == Layout::dense; }
  bool empty() const { return m == 0 || n == 0; }

  Shape transposed() const {
    Shape other = *this;
    other.m = other.expected_rows = n;
    other.n = m;
    return other;
  }

  // Whatever the counts on the device are.
  int64_t most_tiles(Tile tile) const {
    int64_t down = ceil_div(m, tile.rows);
    if (layout == Layout::masked) down *= groups;
    if (layout == Layout::offsets) down = std::min<int64_t>(down + groups - 1, m);
    return down * ceil_div(n, tile.columns);
  }

  auto operator<=>(const Shape&) const = default;
};

}  // namespace cubinet::ops
