#include "ops/problem/overlap.hpp"

#include <string>

namespace cubinet::ops {
namespace {

// Equally spaced stretches of bytes. The limits on sizes and strides keep this from overflowing.
struct Rows {
  __int128_t start = 0;
  int64_t width = 0;
  int64_t pitch = 0;
  int64_t count = 0;

  __int128_t end() const { return start + __int128_t{pitch} * (count - 1) + width; }
};

Rows rows_at(const void* data, int64_t width, int64_t pitch, int64_t count) {
  return {reinterpret_cast<uintptr_t>(data), width, pitch, count};
}

Rows rows_of(const Tensor& tensor) {
  const int64_t width = tensor.format.bytes(tensor.extents[0]);
  return rows_at(tensor.data, width, tensor.pitches[0], tensor.extents[1]);
}

bool overlap(const Rows& input, const Rows& d) {
  if (d.start >= input.end() || input.start >= d.end()) return false;
  if (input.pitch == d.pitch) {
    const auto column = ((d.start - input.start) % d.pitch + d.pitch) % d.pitch;
    return column < input.width || column + d.width > d.pitch;
  }
  for (int64_t row = 0; row < d.count; ++row) {
    const auto first = d.start + __int128_t{d.pitch} * row - input.start;
    // The first row of the input that ends after that byte.
    const auto next = first < input.width ? 0 : (first - input.width) / input.pitch + 1;
    if (next < input.count && next * input.pitch < first + d.width) return true;
  }
  return false;
}

}  // namespace

void refuse_overlap(const Operands& operands) {
  const kernels::GemmProblem& problem = operands.problem;
  const Rows d = rows_of(operands.d);
  const auto check = [&](const char* name, const Rows& input) {
    if (input.start == 0 || !overlap(input, d)) return;
    kGemmValidator.refuse(std::string("the result overlaps ") + name + ". Give it its own memory.");
  };
  check("a", rows_of(operands.a));

  Rows b = rows_of(operands.b);
  const int64_t group_pitch = operands.b.pitches[1];
  if (d.end() > b.start && d.start < b.end() + __int128_t{group_pitch} * (problem.groups - 1)) {
    for (int group = 0; group < problem.groups; ++group, b.start += group_pitch) check("b", b);
  }
  constexpr int64_t kHalf = sizeof(uint16_t);
  check("bias", rows_at(problem.bias, kHalf * problem.n, kHalf * problem.n, problem.groups));
  check("saved", rows_at(problem.saved, d.width, kHalf * problem.saved_stride, d.count));
}

}  // namespace cubinet::ops
