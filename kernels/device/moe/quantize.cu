#include "quantize.cuh"

namespace cubinet::kernels {

template <Element Type>
__global__ void quantize_fp8(const Quantize quantize) {
  take_turn();
  quantize_rows<Type>(quantize);
}

}  // namespace cubinet::kernels
