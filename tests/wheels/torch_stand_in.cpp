// Replaces the two functions of PyTorch that the bindings need a real driver for, so that operators
// and launches run on the stand-in. It must be loaded globally before their first call.
#include <dlfcn.h>

#include <cstdint>

namespace {

constexpr int32_t kCpu = 0;
constexpr uintptr_t kFirstStream = 0x5000;

}  // namespace

// Each device has a stream that the tests can tell from any other.
extern "C" [[gnu::visibility("default")]] int32_t aoti_torch_get_current_cuda_stream(
    int32_t device, void** stream) {
  *stream = reinterpret_cast<void*>(kFirstStream + device);
  return 0;
}

// New tensors are on the CPU, whose memory the stand-in takes for a GPU's.
extern "C" [[gnu::visibility("default")]] int32_t aoti_torch_empty_strided(int64_t dim,
                                                                           const int64_t* sizes,
                                                                           const int64_t* strides,
                                                                           int32_t dtype, int32_t,
                                                                           int32_t, void** tensor) {
  static auto* const real = reinterpret_cast<decltype(&aoti_torch_empty_strided)>(
      dlsym(dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD), __func__));
  return real(dim, sizes, strides, dtype, kCpu, -1, tensor);
}
