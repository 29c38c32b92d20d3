// Kernels as a project would write them: with shared state, objects and many types of argument.
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace sums {
__device__ int total;
}
namespace {
__constant__ int step[2] = {1, 0};
}
static __device__ int calls;

template <int Factor>
__global__ void add(const int* value) {
  sums::total += Factor * step[*value < 0] * *value;
  ++calls;
}
__global__ void get(int* out) { *out = sums::total; }

struct Base {
  __device__ virtual int answer() = 0;
};
struct Derived : Base {
  __device__ int answer() override { return 42; }
};
__global__ void make(Base** object) { *object = new Derived; }
__global__ void use(Base** object, int* out) { *out = (*object)->answer(); }

enum class Sign : short { minus = -1, plus = 1 };
struct Pair {
  int first, second;
};
extern "C" __global__ void mix(float* out, half small, nv_bfloat16 wide, bool on, Sign sign,
                               Pair pair, int count) {
  *out = (__half2float(small) + __bfloat162float(wide) + on + pair.second + count) * int(sign);
}

// Copies the box of 4 by 8 floats that starts at row 2 and column 4.
extern "C" __global__ void copy_box(const __grid_constant__ CUtensorMap map, float* out) {
  __shared__ alignas(128) float box[32];
  __shared__ unsigned long long arrived;
  const unsigned barrier = __cvta_generic_to_shared(&arrived);
  asm volatile(
      "{ .reg .pred done; mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
      "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;"
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%1], [%2, {%3, %4}], [%0];"
      "again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra again; }"
      :
      : "r"(barrier), "r"(unsigned(__cvta_generic_to_shared(box))), "l"(&map), "r"(4), "r"(2)
      : "memory");
  for (int i = 0; i < 32; ++i) out[i] = box[i];
}
