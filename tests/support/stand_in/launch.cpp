// Launches are checked against the hardware's limits and recorded.
#include <algorithm>
#include <utility>

#include "support/stand_in/machine.hpp"

using namespace stand_in;

namespace {

uint64_t product(const Triple& extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

bool within(const Triple& extent, const Triple& limit) {
  return std::ranges::equal(extent, limit, [](auto n, auto most) { return n >= 1 && n <= most; });
}

// The way that multiprocessors are grouped lowers a real device's answer for clusters.
uint64_t resident_blocks(const Machine& machine, const CUkern_st& kernel, const Launch& launch) {
  constexpr uint64_t kReserved = 1024;
  const Device& device = machine.config.devices[launch.device];
  const uint64_t shared = kReserved + launch.shared_memory + kernel.layout().static_shared;
  const uint64_t registers = std::max(kernel.layout().registers, 1U) * product(launch.block);
  const uint64_t on_one = std::min({uint64_t{32}, 2048 / product(launch.block), 65536 / registers,
                                    (kReserved + machine.shared_memory(launch.device)) / shared});
  return on_one * (device.usable_multiprocessors != 0 ? device.usable_multiprocessors
                                                      : device.multiprocessors);
}

// Fills in all of `launch` but its arguments.
CUresult describe(const Machine& machine, int device, const CUlaunchConfig& config,
                  CUkern_st& kernel, Launch& launch) {
  launch = {.symbol = kernel.symbol,
            .target = kernel.library->image.target(),
            .device = device,
            .grid = {config.gridDimX, config.gridDimY, config.gridDimZ},
            .block = {config.blockDimX, config.blockDimY, config.blockDimZ},
            .shared_memory = config.sharedMemBytes,
            .stream = config.hStream};
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    const auto& value = config.attrs[i].value;
    if (config.attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      launch.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    } else if (config.attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      launch.dependent = value.programmaticStreamSerializationAllowed != 0;
    } else if (config.attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      launch.cooperative = value.cooperative != 0;
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  if (const CUresult result = machine.check(kernel.library->image, device)) return result;

  const auto& allowed = kernel.attributes[device];
  const uint32_t shared_limit = allowed.dynamic_shared != 0
                                    ? allowed.dynamic_shared
                                    : (48 << 10) - kernel.layout().static_shared;
  if (!within(launch.grid, {INT32_MAX, 65535, 65535}) || !within(launch.block, {1024, 1024, 64}) ||
      product(launch.block) > 1024 || launch.shared_memory > shared_limit) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool has_clusters = machine.config.devices[device].capability >= 90;
  const uint64_t cluster_limit = !has_clusters ? 1 : allowed.large_clusters ? 16 : 8;
  const auto divides = [](uint32_t part, uint32_t whole) { return part > 0 && whole % part == 0; };
  if (product(launch.cluster) > cluster_limit ||
      !std::ranges::equal(launch.cluster, launch.grid, divides)) {
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }
  if (launch.cooperative && product(launch.grid) > resident_blocks(machine, kernel, launch))
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void**) {
  return call_in_context(__func__, [&](Machine& machine, int device) {
    auto& kernel = *reinterpret_cast<CUkernel>(function);
    Launch launch;
    if (const CUresult result = describe(machine, device, *config, kernel, launch)) return result;
    for (const uint32_t size : kernel.layout().argument_sizes) {
      launch.arguments.emplace_back(static_cast<const char*>(*arguments++), size);
    }
    if (machine.config.run) machine.config.run(launch);
    machine.launches.push_back(std::move(launch));
    return CUDA_SUCCESS;
  });
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function,
                                      const CUlaunchConfig* config) {
  return call_in_context(__func__, [&](Machine& machine, int device) {
    auto& kernel = *reinterpret_cast<CUkernel>(function);
    Launch launch;
    if (const CUresult result = describe(machine, device, *config, kernel, launch)) return result;
    if (std::cmp_greater(product(launch.cluster), machine.config.devices[device].largest_cluster)) {
      return answer(clusters, 0);
    }
    return answer(clusters, resident_blocks(machine, kernel, launch) / product(launch.cluster));
  });
}
