// How a matrix of experts was packed.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace cubinet::native {

// cubinet_moe must be told what cubinet_moe_pack was told. A PackedExperts carries that from one to
// the other as a list of integers, since an operator can take no struct.
struct Packing {
  static constexpr size_t kFields = 7;

  int64_t type, rows_type, gating, n, k, group_size, zero_points;

  static Packing from_list(std::span<const int64_t> list) {
    return {list[0], list[1], list[2], list[3], list[4], list[5], list[6]};
  }
  std::vector<int64_t> to_list() const {
    return {type, rows_type, gating, n, k, group_size, zero_points};
  }
  bool operator==(const Packing&) const = default;
};

}  // namespace cubinet::native
