// PyTorch's tensors, as the operators see them.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

#include "torch/abi.hpp"

namespace cubinet::native {

// PyTorch numbers its dtypes at run time. These are the ones that an operator takes or often gets.
enum class Dtype {
  bf16,
  fp16,
  fp8,
  fp32,
  fp64,
  int8,
  int32,
  int64,
  uint8,
  boolean,
  ue8m0,
  fp4x2,
  other
};

using Extents = std::span<const int64_t>;

// The shape that an operator expects or makes, of up to four dimensions.
class Shape {
 public:
  Shape(std::initializer_list<int64_t> extents = {}) : size_(extents.size()) {
    std::copy(extents.begin(), extents.end(), extents_.begin());
  }
  operator Extents() const { return {extents_.data(), size_}; }

  Shape operator+(const Shape& inner) const {
    Shape joined = *this;
    for (const int64_t extent : Extents(inner)) joined.extents_.at(joined.size_++) = extent;
    return joined;
  }

 private:
  std::array<int64_t, 4> extents_{};
  size_t size_;
};

// Owns a reference to a tensor, and reads its description once. PyTorch turns None into a tensor
// that is not defined; that, and one with no strides such as a sparse one, is on no device.
class Tensor {
 public:
  explicit Tensor(TensorHandle* owned);

  // New memory on a CUDA device, contiguous unless strides are given. PyTorch's allocator hands it
  // out again only to later work on the same stream, so it may be dropped once a kernel is queued.
  static Tensor empty(const Shape& shape, Dtype dtype, int device);
  static Tensor empty(const Shape& shape, const Shape& strides, Dtype dtype, int device);

  template <typename T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }
  Extents shape() const { return shape_; }
  Extents strides() const { return strides_; }
  Dtype dtype() const { return dtype_; }
  int device() const { return device_; }  // -1 unless it is on a CUDA device
  bool is_contiguous() const { return contiguous_; }
  bool is_strided() const { return strided_; }
  std::string place() const;  // such as "cuda:0"

  bool has_shape(Extents other) const {
    return std::equal(shape_.begin(), shape_.end(), other.begin(), other.end());
  }

  TensorHandle* handle() const { return handle_.get(); }
  TensorHandle* release() { return handle_.release(); }

 private:
  struct Delete {
    void operator()(TensorHandle* handle) const { torch_abi().delete_tensor(handle); }
  };

  std::unique_ptr<TensorHandle, Delete> handle_;
  void* data_ = nullptr;
  Extents shape_;
  Extents strides_;
  Dtype dtype_ = Dtype::other;
  int32_t device_type_ = -1;
  int device_ = -1;
  bool contiguous_ = false;
  bool strided_ = false;
};

// Looks up PyTorch's numbers for the dtypes. It must succeed before any Tensor is made.
void load_dtypes();

// For `message`, as Python writes it.
void append(std::string& text, Dtype dtype);

}  // namespace cubinet::native
