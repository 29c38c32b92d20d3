// Registers a C++ function as a PyTorch operator. Its signature says how each value is unboxed, and
// must agree with the operator's schema.
#pragma once

#include <bit>
#include <exception>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "torch/abi.hpp"
#include "torch/gradients.hpp"
#include "torch/tensor.hpp"

namespace cubinet::native {

// Each takes over what the boxed value owns.
inline Tensor unbox(Boxed value, std::type_identity<Tensor>) {
  return Tensor(reinterpret_cast<TensorHandle*>(value));
}
inline int64_t unbox(Boxed value, std::type_identity<int64_t>) { return value; }
inline bool unbox(Boxed value, std::type_identity<bool>) { return value != 0; }
inline double unbox(Boxed value, std::type_identity<double>) {
  return std::bit_cast<double>(value);
}
std::string unbox(Boxed value, std::type_identity<std::string>);
std::vector<int64_t> unbox(Boxed value, std::type_identity<std::vector<int64_t>>);
Boxed unbox_optional(Boxed value);

template <typename T>
std::optional<T> unbox(Boxed value, std::type_identity<std::optional<T>>) {
  if (value == 0) return std::nullopt;
  return unbox(unbox_optional(value), std::type_identity<T>());
}

inline void box(Tensor&& result, Boxed* stack) {
  *stack = reinterpret_cast<Boxed>(result.release());
}
void box(const std::vector<int64_t>& result, Boxed* stack);

template <typename... Results>
void box(std::tuple<Results...>&& results, Boxed* stack) {
  std::apply([&](auto&... result) { (box(std::move(result), stack++), ...); }, results);
}

template <typename Result, typename... Parameters>
void call_from_torch(Result (*function)(Parameters...), Boxed* stack) {
  const auto arguments = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::tuple<std::remove_cvref_t<Parameters>...>(
        unbox(stack[kIndex], std::type_identity<std::remove_cvref_t<Parameters>>())...);
  }
  (std::index_sequence_for<Parameters...>());
  if constexpr (std::is_void_v<Result>) {
    std::apply(function, arguments);
  } else {
    Result result = std::apply(function, arguments);
    if (torch_abi().is_grad_enabled()) std::make_from_tuple<GradientGuard>(arguments).guard(result);
    box(std::move(result), stack);
  }
}

// Runs an operator, and throws any failure again as an exception of PyTorch's C++ library. Python
// then sees a ValueError for an invalid argument, and otherwise a RuntimeError. The loader's errors
// start with "cubinet: ".
void run_operator(void (*body)(Boxed*), Boxed* stack);

// A namespace of operators. Its definitions last as long as the process.
class Library {
 public:
  explicit Library(const char* space);

  // The kernel gets tensors on every device, so that it can name one that is on the wrong one.
  template <auto kFunction>
  void define(const std::string& schema) const {
    add(schema, kernel<kFunction>, {any_device_});
  }

  // For a kernel that takes its values off the stack itself, and does not throw.
  void define_boxed(const std::string& schema, BoxedKernel boxed) const {
    add(schema, boxed, {any_device_});
  }

  // For an operator with no fake implementation. torch.compile then leaves it out of its graphs.
  template <auto kFunction>
  void define_eager(const std::string& schema) const {
    add(schema, kernel<kFunction>, {cuda_, cpu_});
  }

 private:
  template <auto kFunction>
  static void kernel(Boxed* stack, uint64_t, uint64_t) {
    run_operator([](Boxed* values) { call_from_torch(kFunction, values); }, stack);
  }

  void add(const std::string& schema, BoxedKernel boxed,
           std::initializer_list<LibraryHandle*> keys) const;

  LibraryHandle* schemas_ = nullptr;
  LibraryHandle* any_device_ = nullptr;
  LibraryHandle* cuda_ = nullptr;
  LibraryHandle* cpu_ = nullptr;
};

}  // namespace cubinet::native
