#include "ops/card.hpp"

#include "ops/driver.hpp"

namespace cubinet::ops {
namespace {

using driver::call;
using driver::symbol;

// The driver's numbers, as in cuda.h.
constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kUint8 = 0;
constexpr int kUint16 = 1;
constexpr int kSwizzle128 = 3;
constexpr int kPromote128 = 2;

}  // namespace

Card::Card(int ordinal)
    : encode_(symbol<decltype(encode_)>("cuTensorMapEncodeTiled")),
      current_device_(symbol<decltype(current_device_)>("cuCtxGetDevice")),
      release_primary_(symbol<decltype(release_primary_)>("cuDevicePrimaryCtxRelease_v2")) {
  call("cuDeviceGet", &handle_, ordinal);
  call("cuDeviceGetAttribute", &sms_, kMultiprocessorCount, handle_);
  call("cuDeviceGetAttribute", &major_, kCapabilityMajor, handle_);
}

Card::~Card() {
  if (primary_ != nullptr) release_primary_(handle_);
}

Card::Context::Context(Card& card) {
  int current = -1;
  if (card.current_device_(&current) == 0 && current == card.handle_) return;
  std::call_once(card.retained_,
                 [&] { call("cuDevicePrimaryCtxRetain", &card.primary_, card.handle_); });
  pop_ = symbol<decltype(pop_)>("cuCtxPopCurrent_v2");
  call("cuCtxPushCurrent_v2", card.primary_);
}

Card::Context::~Context() {
  void* popped = nullptr;
  if (pop_ != nullptr) pop_(&popped);
}

kernels::TensorMap Card::map(const Tensor& tensor, int box_rows) const {
  const std::array<uint64_t, 3> extents{static_cast<uint64_t>(tensor.extents[0]),
                                        static_cast<uint64_t>(tensor.extents[1]),
                                        static_cast<uint64_t>(tensor.extents[2])};
  const std::array pitches{static_cast<uint64_t>(tensor.strides[0] * tensor.element_size),
                           static_cast<uint64_t>(tensor.strides[1] * tensor.element_size)};
  const std::array box{static_cast<uint32_t>(kernels::kStepBytes / tensor.element_size),
                       static_cast<uint32_t>(box_rows), 1U};
  const std::array steps{1U, 1U, 1U};
  kernels::TensorMap map;
  driver::expect_success(
      encode_(&map, tensor.element_size == 1 ? kUint8 : kUint16, 3, tensor.data, extents.data(),
              pitches.data(), box.data(), steps.data(), 0, kSwizzle128, kPromote128, 0),
      "cuTensorMapEncodeTiled");
  return map;
}

}  // namespace cubinet::ops
