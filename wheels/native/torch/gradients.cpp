#include "torch/gradients.hpp"

#include "message.hpp"
#include "torch/library.hpp"

namespace cubinet::native {
namespace {

// The dispatcher takes over the handle.
Boxed new_handle(const Tensor& tensor) {
  TensorHandle* copy = nullptr;
  torch_abi().copy_handle(tensor.handle(), &copy);
  return reinterpret_cast<Boxed>(copy);
}

void call_operator(const char* name, Boxed* stack) {
  if (torch_abi().call(name, "", stack, kTorchVersion) != 0)
    throw Error(CUBINET_FAILED,
                message("PyTorch failed in ", name, ". Call under torch.no_grad()."));
}

// It leaves its first argument on the stack, as its result.
void depend_on(Boxed* stack, uint64_t, uint64_t) {
  for (const int64_t input : unbox(stack[1], std::type_identity<std::vector<int64_t>>()))
    torch_abi().delete_tensor(reinterpret_cast<TensorHandle*>(input));
}

}  // namespace

void define_gradient_probe(const Library& library) {
  library.define_boxed("_depend_on(Tensor result, Tensor[] inputs) -> Tensor", depend_on);
}

void GradientGuard::guard(const Tensor& result) const {
  std::vector<int64_t> inputs;
  inputs.reserve(inputs_.size());
  for (const Tensor* input : inputs_) inputs.push_back(new_handle(*input));
  Boxed stack[2] = {new_handle(result)};
  box(inputs, &stack[1]);
  call_operator("cubinet::_depend_on", stack);
  call_operator("aten::is_leaf", stack);
  if (stack[0] != 0) return;
  stack[0] = new_handle(result);
  call_operator("cubinet::_refuse_backward", stack);  // from cubinet/torch/_dispatch.py
}

}  // namespace cubinet::native
