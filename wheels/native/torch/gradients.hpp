// Keeps autograd from dropping the gradient of an operator that has no derivative.
//
// PyTorch would only warn. The stable ABI can neither register an autograd kernel that passes a
// call on, nor read `requires_grad`. But autograd is still on inside a kernel, so the kernel passes
// its result through an operator that does nothing, and sees whether that gave it a history.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "torch/tensor.hpp"

namespace cubinet::native {

class Library;
void define_gradient_probe(const Library& library);

// The tensors among one call's arguments, which must outlive it.
class GradientGuard {
 public:
  template <typename... Arguments>
  explicit GradientGuard(const Arguments&... arguments) {
    (add(arguments), ...);
  }

  // If an argument requires a gradient, has `backward` raise when it reaches the result.
  void guard(const Tensor& result) const;
  void guard(const std::vector<int64_t>&) const {}
  template <typename... Results>
  void guard(const std::tuple<Results...>& results) const {
    std::apply([&](const auto&... result) { (guard(result), ...); }, results);
  }

 private:
  void add(const Tensor& tensor) { inputs_.push_back(&tensor); }
  void add(const std::optional<Tensor>& tensor) {
    if (tensor) add(*tensor);
  }
  void add(const auto&) {}

  std::vector<const Tensor*> inputs_;
};

}  // namespace cubinet::native
