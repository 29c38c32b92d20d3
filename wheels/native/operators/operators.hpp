// The operators of torch.ops.cubinet. cubinet.torch has their fake implementations.
//
// None has an autograd kernel: the stable ABI cannot read requires_grad, and a Python kernel would
// run in every call. They throw through PyTorch's C++ library, since a manylinux wheel has a
// private copy of its own, and that gives only ValueError and RuntimeError.
// cubinet/torch/_dispatch.py makes up for both.
#pragma once

#include "python/object.hpp"
#include "torch/library.hpp"

namespace cubinet::native {

void define_gemms(const Library& library);
void define_steps(const Library& library);
void define_layer(const Library& library);
void define_packing(const Library& library);

// Throws unless the expert kernels take a cubinet._loader.operators.Layer. It needs neither
// PyTorch, a GPU nor an archive.
void check_moe_supported(PyObject* layer);

}  // namespace cubinet::native
