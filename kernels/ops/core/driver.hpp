// The driver's functions that the operators call, besides the launches that the runtime makes.
//
//   driver().stream_synchronize(stream);   // throws Error if it fails
//
// They are declared here so that the library builds without a toolkit. A test compares each
// declaration with cuda.h.
#pragma once

#include <cubinet.hpp>

#include "abi/gemm.hpp"

struct CUctx_st;
struct CUfunc_st;
struct CUstream_st;

namespace cubinet::ops {

using ContextHandle = CUctx_st*;
using FunctionHandle = CUfunc_st*;
using StreamHandle = CUstream_st*;

enum class DeviceAttribute : int { multiprocessor_count = 16, capability_major = 75 };
enum class CaptureMode : int { relaxed = 2 };
enum class StreamFlags : unsigned { non_blocking = 1 };

enum class MapElement : int { uint8 = 0, uint16 = 1, uint64 = 4 };
enum class MapInterleave : int { none = 0 };
enum class MapSwizzle : int { none = 0, bytes_128 = 3 };
enum class MapL2Promotion : int { bytes_128 = 2 };
enum class MapFill : int { zeros = 0 };

inline constexpr int kInvalidClusterSize = 912;  // a CUresult

// A CUlaunchAttribute that gives the size of a cluster.
struct ClusterAttribute {
  uint32_t id = 4;
  alignas(8) uint32_t extents[16] = {1, 1, 1};
};

// A CUlaunchConfig with that one attribute.
struct ClusterLaunch {
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_memory;
  StreamHandle stream;
  const ClusterAttribute* attributes;
  uint32_t attribute_count = 1;
};

template <typename... Parameters>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name) : name_(name) {
    void* address = nullptr;
    check(cubinet_driver_symbol(name, &address));
    function_ = reinterpret_cast<decltype(function_)>(address);
  }

  const char* name() const { return name_; }

  void operator()(Parameters... arguments) const {
    if (const int result = unchecked(arguments...)) {
      throw Error(CUBINET_DRIVER, name_ + (" failed with CUDA error " + std::to_string(result)));
    }
  }

  // Gives the CUresult, for destructors and for calls whose failure is an answer.
  int unchecked(Parameters... arguments) const { return function_(arguments...); }

 private:
  const char* name_;
  int (*function_)(Parameters...);
};

struct Driver {
  DriverFunction<int*> version{"cuDriverGetVersion"};
  DriverFunction<int*, int> device_get{"cuDeviceGet"};
  DriverFunction<int*, DeviceAttribute, int> device_attribute{"cuDeviceGetAttribute"};

  DriverFunction<ContextHandle*, int> primary_context_retain{"cuDevicePrimaryCtxRetain"};
  DriverFunction<int> primary_context_release{"cuDevicePrimaryCtxRelease_v2"};
  DriverFunction<int*> context_device{"cuCtxGetDevice"};
  DriverFunction<ContextHandle> context_push{"cuCtxPushCurrent_v2"};
  DriverFunction<ContextHandle*> context_pop{"cuCtxPopCurrent_v2"};

  DriverFunction<StreamHandle*, StreamFlags> stream_create{"cuStreamCreate"};
  DriverFunction<StreamHandle> stream_synchronize{"cuStreamSynchronize"};
  DriverFunction<StreamHandle> stream_destroy{"cuStreamDestroy_v2"};
  DriverFunction<CaptureMode*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};

  DriverFunction<void**, size_t> allocate{"cuMemAlloc_v2"};
  DriverFunction<void*> free{"cuMemFree_v2"};
  DriverFunction<void*, const void*, size_t, StreamHandle> copy_to_device{"cuMemcpyHtoDAsync_v2"};
  DriverFunction<void*, const void*, size_t, StreamHandle> copy_to_host{"cuMemcpyDtoHAsync_v2"};

  DriverFunction<int*, FunctionHandle, const ClusterLaunch*> max_active_clusters{
      "cuOccupancyMaxActiveClusters"};

  // After the rank and address come the extents, the pitches, the box and the element strides.
  DriverFunction<kernels::TensorMap*, MapElement, uint32_t, const void*, const uint64_t*,
                 const uint64_t*, const uint32_t*, const uint32_t*, MapInterleave, MapSwizzle,
                 MapL2Promotion, MapFill>
      encode_tensor_map{"cuTensorMapEncodeTiled"};
};

// Looks the functions up on first use, in the driver that the runtime has opened.
inline const Driver& driver() {
  static const Driver functions;
  return functions;
}

}  // namespace cubinet::ops
