// Initialisation, devices, contexts and memory. Device memory is host memory.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "support/stand_in/machine.hpp"

using namespace stand_in;

namespace {

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult copy(const char* function, void* to, const void* from, size_t size) {
  return call_in_context(function, [&](Machine&, int) {
    std::memcpy(to, from, size);
    return CUDA_SUCCESS;
  });
}

}  // namespace

CUresult cuInit(unsigned) {
  return call(__func__, [](Machine& machine) {
    ++machine.tally.initialisations;
    if (machine.config.devices.empty()) return CUDA_ERROR_NO_DEVICE;
    machine.owner = getpid();
    return CUDA_SUCCESS;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, [&](Machine& machine) { return answer(version, machine.config.driver); });
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAMED(error) \
  { CUDA_ERROR_##error, "CUDA_ERROR_" #error }
  static const std::map<CUresult, const char*> names{
      NAMED(INVALID_VALUE),        NAMED(OUT_OF_MEMORY), NAMED(NOT_INITIALIZED),
      NAMED(INVALID_DEVICE),       NAMED(INVALID_IMAGE), NAMED(INVALID_CONTEXT),
      NAMED(NO_BINARY_FOR_GPU),    NAMED(INVALID_PTX),   NAMED(UNSUPPORTED_PTX_VERSION),
      NAMED(INVALID_CLUSTER_SIZE), NAMED(NOT_FOUND),     NAMED(SYSTEM_DRIVER_MISMATCH)};
  return call(__func__, [&](Machine&) {
    return names.contains(error) ? answer(name, names.at(error)) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__,
              [&](Machine& machine) { return answer(count, machine.config.devices.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&](Machine& machine) {
    return machine.has_device(ordinal) ? answer(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call(__func__, [&](Machine& machine) {
    if (!machine.has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    std::snprintf(name, size, "Stand-in %s %d", machine.config.model, device);
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, [&](Machine& machine) {
    if (!machine.has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    const Device& gpu = machine.config.devices[device];
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, gpu.capability / 10);
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, gpu.capability % 10);
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, gpu.multiprocessors);
      case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return answer(value, 50 << 20);
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return answer(value, machine.shared_memory(device));
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        return answer(value, machine.shared_memory(device) + 1024);
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, [&](Machine& machine) {
    if (!machine.has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    ++machine.tally.retained;
    return answer(context, &machine.primary_contexts[device]);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  return call(__func__, [](Machine& machine) {
    --machine.tally.retained;
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetDevice(CUdevice* result) {
  return call_in_context(__func__, [&](Machine&, int device) { return answer(result, device); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call(__func__, [&](Machine&) {
    return answer(context, contexts().empty() ? nullptr : contexts().back());
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call(__func__, [&](Machine&) {
    if (!contexts().empty()) contexts().pop_back();
    if (context != nullptr) contexts().push_back(context);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, [&](Machine&) {
    if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
    contexts().push_back(context);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call_in_context(__func__, [&](Machine&, int) {
    if (context != nullptr) *context = contexts().back();
    contexts().pop_back();
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxSynchronize() {
  return call_in_context(__func__, [](Machine&, int) { return CUDA_SUCCESS; });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return call_in_context(__func__, [&](Machine&, int) {
    if (size == 0) return CUDA_ERROR_INVALID_VALUE;
    void* memory = nullptr;
    if (posix_memalign(&memory, 256, size) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
    return answer(address, reinterpret_cast<CUdeviceptr>(memory));
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call(__func__, [&](Machine&) {
    std::free(host(address));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return copy(__func__, host(to), from, size);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return copy(__func__, to, host(from), size);
}

// Streams are names only: all work is done at once.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream) {
  return copy(__func__, host(to), from, size);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream) {
  return copy(__func__, to, host(from), size);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return call_in_context(__func__, [&](Machine& machine, int) {
    return answer(stream, reinterpret_cast<CUstream>(&machine));
  });
}

CUresult cuStreamSynchronize(CUstream) {
  return call(__func__, [](Machine&) { return CUDA_SUCCESS; });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call_in_context(__func__, [&](Machine& machine, int) {
    const bool active = stream != nullptr && stream == machine.config.capturing;
    return answer(status, active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
  });
}

CUresult cuStreamDestroy(CUstream) {
  return call(__func__, [](Machine&) { return CUDA_SUCCESS; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(*mode, current);
  return CUDA_SUCCESS;
}
