#include "block.cuh"

// y += a * x. Each block covers kThreads * Items elements.
template <int Items>
__global__ void saxpy(float a, const float* x, float* y, size_t count) {
  for (int item = 0; item < Items; ++item) {
    const size_t i = (size_t{blockIdx.x} * Items + item) * kThreads + threadIdx.x;
    if (i < count) y[i] += a * x[i];
  }
}
