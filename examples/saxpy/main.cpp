// Runs a kernel that is embedded in this program. It links no CUDA library, and needs none of
// cubinet's.
#include <saxpy_kernels.h>

#include <algorithm>
#include <iostream>
#include <saxpy_kernels.hpp>
#include <vector>

namespace {

template <typename... Arguments>
void driver(const char* name, Arguments... arguments) {
  void* function = nullptr;
  cubinet::check(cubinet_driver_symbol(name, &function));
  if (const int result = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)) {
    throw std::runtime_error(name + (" failed with CUDA error " + std::to_string(result)));
  }
}

float* upload(const std::vector<float>& values) {
  float* address = nullptr;
  driver("cuMemAlloc_v2", &address, values.size() * sizeof(float));
  driver("cuMemcpyHtoD_v2", address, values.data(), values.size() * sizeof(float));
  return address;
}

bool run() {
  const cubinet::Set set(saxpy_kernels_options());
  const saxpy_kernels::saxpy kernel(set, /*device*/ 0, /*items*/ 4);
  const int64_t tile = kernel.constant("tile");
  std::cout << "Loaded " << kernel.info().target << ", with tiles of " << tile << '\n';

  void* context = nullptr;
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  driver("cuCtxSetCurrent", context);
  std::vector<float> values(100'000, 2);
  const float* x = upload(values);
  float* y = upload(values);

  kernel({(values.size() + tile - 1) / tile, kernel.constant("threads")}, 3, x, y, values.size());

  driver("cuMemcpyDtoH_v2", values.data(), y, values.size() * sizeof(float));
  const size_t right = std::count(values.begin(), values.end(), 8.0F);
  std::cout << right << " of " << values.size() << " results are right\n";
  return right == values.size();
}

}  // namespace

int main() {
  try {
    return run() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
