// dGLU as a kernel of its own. The GEMM has left its product in the first half of D.
#include "../output.cuh"

namespace cubinet::kernels::blackwell {

struct Patches : GemmKind<Element::fp8, true> {
  static constexpr int rows = kDgluRows;
  static constexpr int columns = kDgluColumns;
};

__global__ void dglu(const __grid_constant__ GemmProblem problem) {
  await_and_launch_dependents();
  const Schedule<Patches> schedule(problem);
  for (int index = blockIdx.x; index < schedule.size(); index += gridDim.x) {
    const Tile tile = schedule[index];
    const int column = 8 * lane();
    if (tile.column + column < problem.n) {
      for (int row = threadIdx.x / 32; row < tile.rows; row += blockDim.x / 32) {
        const uint16_t* product = problem.d + (tile.row + row) * problem.d_stride + tile.column;
        Output<Patches>(problem, tile).write(load<4>(product + column), row, column);
      }
    }
  }
}

}  // namespace cubinet::kernels::blackwell

// For the manifest's expressions.
using cubinet::kernels::blackwell::dglu;
