#include "operators/checks.hpp"

namespace cubinet::native {

cubinet_type type_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::bf16: return CUBINET_BF16;
    case Dtype::fp16: return CUBINET_FP16;
    case Dtype::fp8: return CUBINET_FP8;
    case Dtype::fp32: return CUBINET_FP32;
    case Dtype::int32: return CUBINET_INT32;
    case Dtype::int64: return CUBINET_INT64;
    case Dtype::uint8:
    case Dtype::ue8m0: return CUBINET_UE8M0;
    default: refuse("no operator takes a tensor that is ", dtype);
  }
}

Operand::Operand(const char* name, const Tensor& tensor) : name_(name), tensor_(tensor) {
  if (!tensor.is_strided()) refuse(name, " is None or not dense; it must be a dense tensor");
}

int Operand::device() const {
  if (tensor_.device() < 0) {
    refuse(name_, " is on ", tensor_.place(), ". Move it to a CUDA device.");
  }
  return tensor_.device();
}

Dtype Operand::dtype(Dtypes allowed) const {
  if (std::find(allowed.begin(), allowed.end(), tensor_.dtype()) == allowed.end()) {
    std::string names;
    for (const Dtype each : allowed) names += message(names.empty() ? "" : " or ", each);
    refuse(name_, " is ", tensor_.dtype(), "; it must be ", names);
  }
  return tensor_.dtype();
}

void Operand::expect(Dtype dtype, Extents shape, int device) const {
  if (tensor_.dtype() != dtype || !tensor_.has_shape(shape) || tensor_.device() != device) {
    refuse(name_, " is ", tensor_.dtype(), " ", tensor_.shape(), " on ", tensor_.place(),
           "; it must be ", dtype, " ", shape, " on cuda:", device);
  }
  if (tensor_.is_contiguous()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor_.strides()[axis] == 0 && shape[axis] > 1) {
      refuse(name_, " is expanded. Call .contiguous() on it.");
    }
  }
}

int64_t Operand::rows_within_groups(Dtype dtype, const Shape& shape, int device) const {
  expect(dtype, shape, device);
  if (tensor_.is_contiguous()) return 0;
  const Extents extents = tensor_.shape().last(2);
  const Extents strides = tensor_.strides().last(2);
  if (strides[1] != 1 && extents[1] > 1) {
    refuse("the rows of ", name_, " must be contiguous. Call .contiguous() on it.");
  }
  return extents[0] > 1 ? strides[0] : 0;
}

int64_t Operand::rows(Dtype dtype, const Shape& shape, int device) const {
  const int64_t stride = rows_within_groups(dtype, shape, device);
  const Extents extents = tensor_.shape();
  if (tensor_.is_contiguous() || extents.size() == 2 || extents[0] == 1) return stride;
  if (extents[1] == 1) return tensor_.strides()[0];
  if (tensor_.strides()[0] != extents[1] * stride) {
    refuse(name_, " has gaps between its groups. Call .contiguous() on it.");
  }
  return stride;
}

void Operand::expect_dimensions(size_t count) const {
  if (tensor_.shape().size() != count) {
    refuse(name_, " has shape ", tensor_.shape(), "; it must have ", count, " dimensions");
  }
}

void Operand::expect_contiguous() const {
  if (!tensor_.is_contiguous()) refuse(name_, " must be contiguous. Call .contiguous() on it.");
}

void expect_count(const char* name, int64_t value) {
  if (value < 0) refuse(name, " is ", value, "; it must be from 0 to 2^63 - 1");
}

size_t index_of_choice(const char* name, std::string_view given, Choices choices) {
  const auto found = std::find(choices.begin(), choices.end(), given);
  if (found == choices.end()) {
    std::string words;
    for (const std::string_view each : choices) words += message(words.empty() ? "" : ", ", each);
    refuse(name, " is '", given, "'; it must be one of ", words);
  }
  return found - choices.begin();
}

}  // namespace cubinet::native
