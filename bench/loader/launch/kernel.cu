extern "C" __global__ void scale(float factor, const float* in, float* out, int count) {
  if (static_cast<int>(threadIdx.x) < count) out[threadIdx.x] = factor * in[threadIdx.x];
}
