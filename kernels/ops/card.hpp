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
  int generation() const { return major_; }  // the compute capability's first number

  // While one lives, this thread's context is on the card: its own if that is, else the primary.
  class Context {
   public:
    explicit Context(Card& card);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

   private:
    int (*pop_)(void**) = nullptr;
  };

  // Describes `tensor` to TMA, in swizzled boxes of 128 bytes by `box_rows`. It needs a Context.
  kernels::TensorMap map(const Tensor& tensor, int box_rows) const;

 private:
  int (*encode_)(void*, int, uint32_t, const void*, const uint64_t*, const uint64_t*,
                 const uint32_t*, const uint32_t*, int, int, int, int);
  int (*current_device_)(int*);
  int (*release_primary_)(int);
  int handle_ = 0;
  int sms_ = 0;
  int major_ = 0;
  std::once_flag retained_;
  void* primary_ = nullptr;
};

}  // namespace cubinet::ops
