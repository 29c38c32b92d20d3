// The operators of torch.ops.cubinet. cubinet.torch has their fake implementations.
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
