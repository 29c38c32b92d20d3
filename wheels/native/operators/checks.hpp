// Checks what the C API cannot see: that tensors have the types, shapes and device it is told.
#pragma once

#include <cubinet_ops.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "message.hpp"
#include "torch/tensor.hpp"

namespace cubinet::native {

using OptionalTensor = std::optional<Tensor>;
using Dtypes = std::span<const Dtype>;

constexpr Dtype kWide[] = {Dtype::bf16, Dtype::fp16};
constexpr Dtype kFloats[] = {Dtype::fp32, Dtype::bf16, Dtype::fp16};
constexpr Dtype kIds[] = {Dtype::int32, Dtype::int64};
constexpr Dtype kScales[] = {Dtype::fp32, Dtype::uint8, Dtype::ue8m0};

// How many scales cover this many rows or columns of FP8.
constexpr int64_t scale_blocks(int64_t extent) { return (extent + 127) / 128; }

// A byte counts as a UE8M0 scale.
cubinet_type type_of(Dtype dtype);

// A tensor under the name that its operator's errors give it. Each method throws unless the tensor
// is as it is asked to be.
class Operand {
 public:
  Operand(const char* name, const Tensor& tensor);

  int device() const;  // it must be a CUDA device
  Dtype dtype(Dtypes allowed) const;
  void expect_dtype(Dtype only) const { dtype({&only, 1}); }

  template <size_t kDimensions>
  std::array<int64_t, kDimensions> shape() const {
    expect_dimensions(kDimensions);
    std::array<int64_t, kDimensions> extents{};
    std::copy_n(tensor_.shape().begin(), kDimensions, extents.begin());
    return extents;
  }

  // It may have any strides but 0, which the C API takes to mean packed.
  void expect(Dtype dtype, Extents shape, int device) const;

  // The address of a contiguous tensor.
  template <typename T = void>
  T* contiguous(Dtype dtype, const Shape& shape, int device) const {
    expect(dtype, shape, device);
    expect_contiguous();
    return tensor_.data<T>();
  }

  // The stride between the rows of a matrix, or of a stack of matrices in which each starts where
  // the one before it ends. It is 0 if they are packed.
  int64_t rows(Dtype dtype, const Shape& shape, int device) const;

  // The same for a stack with any stride between its matrices.
  int64_t rows_within_groups(Dtype dtype, const Shape& shape, int device) const;

 private:
  void expect_dimensions(size_t count) const;
  void expect_contiguous() const;

  const char* name_;
  const Tensor& tensor_;
};

void expect_count(const char* name, int64_t value);

// The words of an option, in the order of its enum's values.
using Choices = std::span<const std::string_view>;
constexpr std::string_view kGatings[] = {"stacked", "interleaved", "none"};

size_t index_of_choice(const char* name, std::string_view given, Choices choices);

inline cubinet_gating gating_of(std::string_view given) {
  return cubinet_gating(index_of_choice("gating", given, kGatings));
}

}  // namespace cubinet::native
