// The functions of cubinet._native. wheels/cubinet/_native.pyi has their Python types.
#include "loader/dlpack.hpp"
#include "loader/kernel.hpp"
#include "loader/launch.hpp"
#include "loader/set.hpp"
#include "operators/engine.hpp"
#include "operators/operators.hpp"
#include "python/bind.hpp"
#include "torch/library.hpp"

namespace cubinet::native {
namespace {

void register_operators() {
  const Library library("cubinet");
  define_gradient_probe(library);
  define_gemms(library);
  define_steps(library);
  define_layer(library);
  define_packing(library);
}

PyMethodDef functions[] = {def<open_set>("open_set"),
                           def<close_set>("close_set"),
                           def<find_kernel>("find_kernel"),
                           def<list_kernels>("list_kernels"),
                           def<preload_set>("preload_set"),
                           def<profile_set>("profile_set"),
                           def<describe_kernel>("describe_kernel"),
                           def<demangle>("demangle"),
                           def<read_constant>("read_constant"),
                           def<find_variable>("find_variable"),
                           def<encode_tensor_map>("encode_tensor_map"),
                           def<new_launcher>("new_launcher"),
                           def<launch>("launch"),
                           def<torch_stream_handle>("torch_stream"),
                           def<read_dlpack>("read_dlpack"),
                           def<set_locator>("set_locator"),
                           def<preload_operators>("preload_operators"),
                           def<gemm_implementation>("gemm_implementation"),
                           def<get_max_sms>("get_max_sms"),
                           def<set_max_sms>("set_max_sms"),
                           def<get_overlap>("get_overlap"),
                           def<set_overlap>("set_overlap"),
                           def<check_moe_supported>("check_moe_supported"),
                           def<register_operators>("register_operators"),
                           {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cubinet._native", nullptr, -1, functions};

}  // namespace
}  // namespace cubinet::native

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives it from the module's name
PyMODINIT_FUNC PyInit__native() { return PyModule_Create(&cubinet::native::definition); }
