// The operators declare the driver's functions themselves. This holds them to cuda.h.
#include "ops/core/driver.hpp"

#include <cuda.h>

#include "support/test.hpp"

using namespace cubinet::ops;

namespace {

// The operators' name for one of cuda.h's types, where they have their own.
template <typename T>
struct Ours {
  using Type = T;
};
template <typename T>
struct Ours<T*> {
  using Type = typename Ours<T>::Type*;
};
template <typename T>
struct Ours<const T*> {
  using Type = const typename Ours<T>::Type*;
};
#define SAME_AS(theirs, ours)                      \
  template <>                                      \
  struct Ours<theirs> {                            \
    using Type = ours;                             \
    static_assert(sizeof(theirs) == sizeof(Type)); \
  }
SAME_AS(CUdeviceptr, void*);
SAME_AS(CUdevice_attribute, DeviceAttribute);
SAME_AS(CUstreamCaptureMode, CaptureMode);
SAME_AS(CUlaunchConfig, ClusterLaunch);
SAME_AS(CUtensorMap, cubinet::kernels::TensorMap);
SAME_AS(CUtensorMapDataType, MapElement);
SAME_AS(CUtensorMapInterleave, MapInterleave);
SAME_AS(CUtensorMapSwizzle, MapSwizzle);
SAME_AS(CUtensorMapL2promotion, MapL2Promotion);
SAME_AS(CUtensorMapFloatOOBfill, MapFill);

// The operators may add `const` to an address, and give a type to flags.
template <typename Declared, typename Real>
constexpr bool kMatches = std::is_same_v<Declared, Real> ||
                          (std::is_same_v<Declared, const void*> && std::is_same_v<Real, void*>) ||
                          (std::is_same_v<Declared, StreamFlags> && std::is_same_v<Real, unsigned>);

template <typename... Declared, typename... Real>
bool matches(const DriverFunction<Declared...>&, CUresult (*)(Real...)) {
  return (kMatches<Declared, typename Ours<Real>::Type> && ...);
}

// cuda.h's macros turn a function's name into the one that the driver exports.
#define TEXT_OF(name) std::string(#name)
#define CHECK_DECLARED(member, function)                           \
  CHECK(matches(driver().member, decltype(&(function)){nullptr})); \
  CHECK(driver().member.name() == TEXT_OF(function))

}  // namespace

TEST_CASE("the driver's functions are declared as cuda.h declares them") {
  CHECK_DECLARED(version, cuDriverGetVersion);
  CHECK_DECLARED(device_get, cuDeviceGet);
  CHECK_DECLARED(device_attribute, cuDeviceGetAttribute);
  CHECK_DECLARED(primary_context_retain, cuDevicePrimaryCtxRetain);
  CHECK_DECLARED(primary_context_release, cuDevicePrimaryCtxRelease);
  CHECK_DECLARED(context_device, cuCtxGetDevice);
  CHECK_DECLARED(context_push, cuCtxPushCurrent);
  CHECK_DECLARED(context_pop, cuCtxPopCurrent);
  CHECK_DECLARED(stream_create, cuStreamCreate);
  CHECK_DECLARED(stream_synchronize, cuStreamSynchronize);
  CHECK_DECLARED(stream_destroy, cuStreamDestroy);
  CHECK_DECLARED(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  CHECK_DECLARED(allocate, cuMemAlloc);
  CHECK_DECLARED(free, cuMemFree);
  CHECK_DECLARED(copy_to_device, cuMemcpyHtoDAsync);
  CHECK_DECLARED(copy_to_host, cuMemcpyDtoHAsync);
  CHECK_DECLARED(max_active_clusters, cuOccupancyMaxActiveClusters);
  CHECK_DECLARED(encode_tensor_map, cuTensorMapEncodeTiled);
}

TEST_CASE("and so are its numbers") {
  const auto same = [](auto ours, auto real) {
    return static_cast<int>(ours) == static_cast<int>(real);
  };
  CHECK(same(DeviceAttribute::multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  CHECK(same(DeviceAttribute::capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
  CHECK(same(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
  CHECK(same(StreamFlags::non_blocking, CU_STREAM_NON_BLOCKING));
  CHECK(same(kInvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE));
  CHECK(same(ClusterAttribute{}.id, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION));
  CHECK(sizeof(ClusterAttribute) == sizeof(CUlaunchAttribute));
  CHECK(same(MapElement::uint8, CU_TENSOR_MAP_DATA_TYPE_UINT8));
  CHECK(same(MapElement::uint16, CU_TENSOR_MAP_DATA_TYPE_UINT16));
  CHECK(same(MapElement::uint64, CU_TENSOR_MAP_DATA_TYPE_UINT64));
  CHECK(same(MapSwizzle::none, CU_TENSOR_MAP_SWIZZLE_NONE));
  CHECK(same(MapInterleave::none, CU_TENSOR_MAP_INTERLEAVE_NONE));
  CHECK(same(MapSwizzle::bytes_128, CU_TENSOR_MAP_SWIZZLE_128B));
  CHECK(same(MapL2Promotion::bytes_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B));
  CHECK(same(MapFill::zeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}
