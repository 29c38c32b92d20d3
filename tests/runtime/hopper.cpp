#include "runtime/hopper.hpp"

#include "load/driver.hpp"

namespace cubinet::test {

void* driver_symbol(const char* name) {
  void* address = nullptr;
  check(cubinet_driver_symbol(name, &address));
  return address;
}

stand_in::Control& machine(const std::vector<int>& capabilities, int driver) {
  stand_in::Config config{.devices = {}, .driver = driver};
  for (const int capability : capabilities) config.devices.push_back({capability});
  stand_in::control().reset(config);
  return stand_in::control();
}

Hopper::Hopper() {
  if (!real) machine();
  try {
    const Device device = Driver::get().describe(0);
    if (device.capability != 90) skip_all(device.name + " does not have compute capability 9.0");
  } catch (const Error& error) {
    if (!real || (error.status() != CUBINET_NO_DRIVER && error.status() != CUBINET_NO_DEVICE))
      throw;
    skip_all(error.what());
  }
  CUcontext context = nullptr;
  // A real context takes a quarter of a second to make, so an extra reference keeps it.
  if (real) REQUIRE(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuCtxSetCurrent)(context) == CUDA_SUCCESS);
  CUdeviceptr address = 0;
  const std::vector<int> zeros(kCapacity);
  REQUIRE(DRIVER(cuMemAlloc)(&address, kCapacity * sizeof(int)) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuMemcpyHtoD)(address, zeros.data(), kCapacity * sizeof(int)) == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuCtxSynchronize)() == CUDA_SUCCESS);
  out = reinterpret_cast<int*>(address);
}

Hopper::~Hopper() {  // NOLINT(bugprone-exception-escape): the constructor has found the driver
  DRIVER(cuMemFree)(reinterpret_cast<CUdeviceptr>(out));
  DRIVER(cuCtxSetCurrent)(nullptr);
  DRIVER(cuDevicePrimaryCtxRelease)(0);
}

std::vector<int> Hopper::results(size_t count) const {
  std::vector<int> values(count);
  REQUIRE(DRIVER(cuCtxSynchronize)() == CUDA_SUCCESS);
  REQUIRE(DRIVER(cuMemcpyDtoH)(values.data(), reinterpret_cast<CUdeviceptr>(out),
                               count * sizeof(int)) == CUDA_SUCCESS);
  return values;
}

stand_in::Launch Hopper::only_launch() {
  const auto launches = stand_in::control().take_launches();
  REQUIRE(launches.size() == 1);
  return launches[0];
}

int Hopper::architecture_run_by(const Program& program) const {
  program.set.find(0, "architecture").launch(shape(1, 1), out);
  if (real) return results(1)[0];
  const std::string target = only_launch().target;
  return 10 * std::stoi(target.substr(target.find('_') + 1));
}

}  // namespace cubinet::test
