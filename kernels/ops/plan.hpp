// Chooses how to run a GEMM. This is pure: a problem and the variants at hand give ranked plans.
#pragma once

#include <cubinet.h>

#include <span>
#include <vector>

#include "abi/gemm.hpp"

namespace cubinet::ops {

// In the order of preference. The adapter launches CUTLASS's kernels, which serve Blackwell.
enum class Family : uint8_t { hopper, adapter, portable };

struct Launcher;

// The adapter's workspace has room for the tensor maps of this many blocks.
inline constexpr int kMaxAdapterSms = 256;

// A variant, as its constants in the archive describe it.
struct Tiling {
  cubinet_kernel* kernel = nullptr;
  Family family = Family::portable;
  int rows = 0;
  int columns = 0;
  int threads = 0;
  int blocks = 1;  // per SM
  int max_split = 1;
  int cluster = 1;  // blocks that make one tile

  // The adapter's host side, and the kernels that go before and after a grouped GEMM.
  const Launcher* launcher = nullptr;
  cubinet_kernel* set_up = nullptr;
  cubinet_kernel* dglu = nullptr;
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
  bool has_workspace = false;

  Shape transposed() const {
    Shape other = *this;
    other.m = other.expected_rows = n;
    other.n = m;
    return other;
  }

  auto operator<=>(const Shape&) const = default;
};

struct Plan {
  Tiling tiling;
  int blocks = 0;
  int split = 1;
  bool paired = false;
  bool swapped = false;  // the tile's rows are B's, and its columns A's
  double cost = 0;

  int cluster() const { return paired ? 2 * split : split; }
};

// Whatever the counts on the device are.
int64_t most_tiles(const Shape& shape, int rows, int columns);

inline bool needs_workspace(const Shape& shape, const Tiling& tiling) {
  return tiling.family == Family::adapter && shape.layout != kernels::Layout::dense;
}

// Best first. Portable variants follow all others.
std::vector<Plan> rank_plans(const Shape& shape, std::span<const Tiling> tilings);

}  // namespace cubinet::ops
