// What the operators need of the driver besides launches.
#pragma once

#include <array>
#include <mutex>

#include "abi/gemm.hpp"

namespace cubinet::ops {

// A row-major array of up to three dimensions, innermost first.
struct Tensor {
  const void* data;
  int element_size;
  std::array<int64_t, 3> extents;
  std::array<int64_t, 2> strides;  // in elements
};

class Card {
 public:
  explicit Card(int ordinal);
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;
  ~Card();

  int sms() const { return sms_; }

  // Describes `tensor` to TMA, in swizzled boxes of 128 bytes by `box_rows`.
  kernels::TensorMap map(const Tensor& tensor, int box_rows);

 private:
  int encode(kernels::TensorMap& map, const Tensor& tensor, int box_rows) const;

  int (*encode_)(void*, int, uint32_t, const void*, const uint64_t*, const uint64_t*,
                 const uint32_t*, const uint32_t*, int, int, int, int);
  int (*release_primary_)(int);
  int handle_ = 0;
  int sms_ = 0;
  std::once_flag retained_;
  void* primary_ = nullptr;
};

}  // namespace cubinet::ops
