#include "ops/sandbox.hpp"

#include "ops/driver.hpp"

namespace cubinet::ops {
namespace {

// The driver's numbers, as in cuda.h.
constexpr int kRelaxed = 2;
constexpr unsigned kNonBlocking = 1;

template <typename Argument>
auto create(const char* make, Argument argument, const char* destroy) {
  std::unique_ptr<void, int (*)(void*)> owner(nullptr, driver::symbol<int (*)(void*)>(destroy));
  void* handle = nullptr;
  driver::call(make, &handle, argument);
  owner.reset(handle);
  return owner;
}

}  // namespace

Sandbox::RelaxedCapture::RelaxedCapture()
    : exchange_(driver::symbol<int (*)(int*)>("cuThreadExchangeStreamCaptureMode")),
      mode_(kRelaxed) {
  driver::expect_success(exchange_(&mode_), "cuThreadExchangeStreamCaptureMode");
}

Sandbox::Sandbox(Card& card, size_t bytes)
    : context_(card),
      stream_(create("cuStreamCreate", kNonBlocking, "cuStreamDestroy_v2")),
      memory_(create("cuMemAlloc_v2", bytes, "cuMemFree_v2")),
      next_(memory_.get()),
      left_(bytes) {}

void* Sandbox::take(size_t bytes) {
  void* array = std::align(256, bytes, next_, left_);
  if (array == nullptr) throw std::bad_alloc();
  next_ = static_cast<char*>(next_) + bytes;
  left_ -= bytes;
  return array;
}

// The driver takes a copy of pageable memory before it returns.
void Sandbox::write(void* array, std::span<const std::byte> bytes) {
  driver::call("cuMemcpyHtoDAsync_v2", array, bytes.data(), bytes.size(), stream());
}

void Sandbox::await() { driver::call("cuStreamSynchronize", stream()); }

void Sandbox::read(const void* array, std::span<std::byte> bytes) {
  driver::call("cuMemcpyDtoHAsync_v2", bytes.data(), array, bytes.size(), stream());
  await();
}

}  // namespace cubinet::ops
