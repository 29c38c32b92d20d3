// Reads each token once, and writes it to the rows of its experts.
#include "rows.cuh"

namespace cubinet::kernels {

__global__ void moe_scatter(const Scatter move) {
  await_and_launch_dependents();
  for_each_vector(move.rows, move.columns, [&](int64_t row, int column) {
    const bool inside = column < move.columns;
    const Vector values = inside ? load<4>(move.x + row * move.x_stride + column) : Vector{};
    for_each_destination(move, row, [&](int64_t to) {
      if (inside) store(static_cast<uint16_t*>(move.out) + to * move.out_stride + column, values);
    });
  });
}

}  // namespace cubinet::kernels
