extern "C" __global__ void fill(int* out, int value) { out[threadIdx.x] = value; }
