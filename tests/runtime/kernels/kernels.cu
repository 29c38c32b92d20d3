// Kernels whose results show how they were chosen and launched.

extern "C" __global__ void architecture(int* out) { *out = __CUDA_ARCH__; }

template <int Factor, int Offset>
__global__ void scale(int* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = i * Factor + Offset;
}

struct Triple {
  long long values[3];
};

extern "C" __global__ void add_up(int* out, char small, Triple triple, double wide) {
  *out = small + triple.values[0] + triple.values[1] + triple.values[2] + static_cast<int>(wide);
}

__device__ int step = 1;

extern "C" __global__ void advance(int* out) { *out += step; }

// Passes values through 1 KB of static shared memory and the far end of the dynamic part.
template <int Kilobytes>
__global__ void staged(int* out) {
  __shared__ int fixed[256];
  extern __shared__ int dynamic[];
  unsigned bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  int* last = dynamic + bytes / sizeof(int) - blockDim.x;
  fixed[threadIdx.x] = Kilobytes;
  last[threadIdx.x] = bytes;
  __syncthreads();
  const unsigned other = blockDim.x - 1 - threadIdx.x;
  out[0] = fixed[other];
  out[1] = last[other];
}

// Waits for the kernel before it, then adds the size of its cluster to its block's element.
extern "C" __global__ void clustered(int* out) {
  unsigned size = 1;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
#endif
  out[blockIdx.x] += size;
}
