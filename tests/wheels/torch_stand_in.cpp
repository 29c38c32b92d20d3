// Replaces the functions of PyTorch that the bindings need a real driver for, so that operators
// and launches run on the stand-in. It must be loaded globally before their first call.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>

namespace {

constexpr int32_t kCpu = 0;
constexpr int32_t kCuda = 1;
constexpr uintptr_t kFirstStream = 0x5000;

// Autograd needs a real driver for a GPU's tensors. With CPU_IS_GPU set, the CPU's count as
// cuda:0's.
int32_t read_device(const char* function, void* tensor, int32_t* value, int32_t pretended) {
  static const bool pretends = std::getenv("CPU_IS_GPU") != nullptr;
  static void* const torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  *value = pretended;
  if (pretends) return 0;
  return reinterpret_cast<int32_t (*)(void*, int32_t*)>(dlsym(torch, function))(tensor, value);
}

}  // namespace

// Each device has a stream that the tests can tell from any other.
extern "C" [[gnu::visibility("default")]] int32_t aoti_torch_get_current_cuda_stream(
    int32_t device, void** stream) {
  *stream = reinterpret_cast<void*>(kFirstStream + device);
  return 0;
}

extern "C" [[gnu::visibility("default")]] int32_t aoti_torch_get_device_type(void* tensor,
                                                                             int32_t* type) {
  return read_device(__func__, tensor, type, kCuda);
}

extern "C" [[gnu::visibility("default")]] int32_t aoti_torch_get_device_index(void* tensor,
                                                                              int32_t* index) {
  return read_device(__func__, tensor, index, 0);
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
