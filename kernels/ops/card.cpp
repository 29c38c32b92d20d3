#include "ops/card.hpp"

#include <cubinet.hpp>

namespace cubinet::ops {
namespace {

// The driver's numbers, as in cuda.h.
constexpr int kInvalidContext = 201;
constexpr int kMultiprocessorCount = 16;
constexpr int kUint8 = 0;
constexpr int kUint16 = 1;
constexpr int kSwizzle128 = 3;
constexpr int kPromote128 = 2;

template <typename Function>
Function symbol(const char* name) {
  void* address = nullptr;
  check(cubinet_driver_symbol(name, &address));
  return reinterpret_cast<Function>(address);
}

void expect_success(int result, const char* name) {
  if (result == 0) return;
  throw Error(CUBINET_DRIVER, name + (" failed with CUDA error " + std::to_string(result)));
}

template <typename... Arguments>
void call(const char* name, Arguments... arguments) {
  expect_success(symbol<int (*)(Arguments...)>(name)(arguments...), name);
}

}  // namespace

Card::Card(int ordinal)
    : encode_(symbol<decltype(encode_)>("cuTensorMapEncodeTiled")),
      release_primary_(symbol<decltype(release_primary_)>("cuDevicePrimaryCtxRelease_v2")) {
  call("cuDeviceGet", &handle_, ordinal);
  call("cuDeviceGetAttribute", &sms_, kMultiprocessorCount, handle_);
}

Card::~Card() {
  if (primary_ != nullptr) release_primary_(handle_);
}

int Card::encode(kernels::TensorMap& map, const Tensor& tensor, int box_rows) const {
  const std::array<uint64_t, 3> extents{static_cast<uint64_t>(tensor.extents[0]),
                                        static_cast<uint64_t>(tensor.extents[1]),
                                        static_cast<uint64_t>(tensor.extents[2])};
  const std::array pitches{static_cast<uint64_t>(tensor.strides[0] * tensor.element_size),
                           static_cast<uint64_t>(tensor.strides[1] * tensor.element_size)};
  const std::array box{static_cast<uint32_t>(kernels::kStepBytes / tensor.element_size),
                       static_cast<uint32_t>(box_rows), 1U};
  const std::array steps{1U, 1U, 1U};
  return encode_(&map, tensor.element_size == 1 ? kUint8 : kUint16, 3, tensor.data, extents.data(),
                 pitches.data(), box.data(), steps.data(), 0, kSwizzle128, kPromote128, 0);
}

kernels::TensorMap Card::map(const Tensor& tensor, int box_rows) {
  kernels::TensorMap map;
  int result = encode(map, tensor, box_rows);
  // Encoding needs a current context, and a thread that has made no CUDA call has none.
  if (result == kInvalidContext) {
    std::call_once(retained_, [&] { call("cuDevicePrimaryCtxRetain", &primary_, handle_); });
    call("cuCtxPushCurrent_v2", primary_);
    result = encode(map, tensor, box_rows);
    void* popped = nullptr;
    call("cuCtxPopCurrent_v2", &popped);
  }
  expect_success(result, "cuTensorMapEncodeTiled");
  return map;
}

}  // namespace cubinet::ops
