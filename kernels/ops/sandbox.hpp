// A stream and memory apart from the program's, for work that is awaited. It can be used while the
// thread is capturing a graph.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/card.hpp"

namespace cubinet::ops {

class Sandbox {
 public:
  Sandbox(Card& card, size_t bytes);

  void* stream() const { return stream_.get(); }

  template <typename T>
  T* upload(const std::vector<T>& values) {
    T* array = static_cast<T*>(take(values.size() * sizeof(T)));
    write(array, std::as_bytes(std::span(values)));
    return array;
  }

  void write(void* array, std::span<const std::byte> bytes);
  void await();
  // Awaits all work so far.
  void read(const void* array, std::span<std::byte> bytes);

 private:
  class RelaxedCapture {
   public:
    RelaxedCapture();
    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;
    ~RelaxedCapture() { exchange_(&mode_); }

   private:
    int (*exchange_)(int*);
    int mode_;
  };
  using Handle = std::unique_ptr<void, int (*)(void*)>;

  void* take(size_t bytes);

  Card::Context context_;
  RelaxedCapture relaxed_;
  Handle stream_;
  Handle memory_;
  void* next_;
  size_t left_;
};

}  // namespace cubinet::ops
