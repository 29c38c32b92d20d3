#include "../../../kernels/device/gemm/blackwell/gemm.cuh"
#include "architecture.hpp"

// Wrong on purpose, for the check at start-up to find: one block leaves its tiles undone.
template <typename Config>
__global__ void __launch_bounds__(Config::threads, 1)
    wrong_gemm(const __grid_constant__ typename Config::Params params) {
  static_assert(Config::cluster == 1);
  extern __shared__ __align__(1024) char memory[];
  cubinet::kernels::await_and_launch_dependents();
  if (blockIdx.x + blockIdx.y != 1) typename Config::Kernel{}(params, memory);
}
