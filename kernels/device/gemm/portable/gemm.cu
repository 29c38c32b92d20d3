// The GEMM for any GPU from 8.0 up: cp.async stages, ldmatrix and mma.sync.
#include "loader.cuh"
#include "mma.cuh"

namespace cubinet::kernels::portable {

// One warp's part of a tile.
template <typename Config>
class Patch {
 public:
  __device__ Patch()
      : row_(threadIdx.x / 32 / Config::warps_across * Config::warp_rows),
        column_(threadIdx.x / 32 % Config::warps_across * Config::warp_columns) {}

  // The first stages must be on their way.
  __device__ void multiply(const Loader<Config>& loader, const char* memory, int steps) {
    Slice slices[2];
    loader.await_stage();
    if constexpr (!Config::scaled) load_slice(slices[0], shared_address(memory), 0);
    int stage = 0;
    int free = Config::stages - 1;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int next = stage + 1 == Config::stages ? 0 : stage + 1;
      const int ahead = step + Config::stages - 1;
      if constexpr (Config::scaled) {
        loader.fetch(ahead, free);
        add_scaled(memory + stage * Config::stage_bytes);
        loader.await_stage();
      } else {
        // Each slice is loaded while the one before it is multiplied, across stages too.
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          const bool last = slice == kSlices - 1;
          if (last) loader.await_stage();
          load_slice(slices[(slice + 1) % 2],
                     shared_address(memory) + (last ? next : stage) * Config::stage_bytes,
                     (slice + 1) % kSlices);
          if (!last) loader.fetch(ahead, free, slice);
          add(slices[slice % 2]);
        }
      }
      free = stage;
      stage = next;
    }
  }

  __device__ void write(const Output<Config>& output) {
    const int column = output.gated() ? column_ / 2 : column_;
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      output.activate(sums_[i], column);
      if (output.in_fp32()) {
        output.template write_fp32<kAcross>(sums_[i], row_ + 16 * i, column);
        continue;
      }
#pragma unroll
      for (int j = 0; j < kAcross; j += 2) {
        const int wanted = output.gated() ? kAcross / 2 - j : 2;
        if (wanted == 1) output.write(sums_[i][j], row_ + 16 * i, column + 8 * j);
        if (wanted > 1) output.write(sums_[i][j], sums_[i][j + 1], row_ + 16 * i, column + 8 * j);
      }
    }
  }

 private:
  static constexpr int kDown = Config::warp_rows / 16;
  static constexpr int kAcross = Config::warp_columns / 8;

  __device__ uint32_t a_rows(uint32_t stage, int i) const {
    return stage + (row_ + 16 * i) * kStepBytes;
  }
  __device__ uint32_t b_rows(uint32_t stage, int j) const {
    return stage + Config::a_bytes + (column_ + 8 * j) * kStepBytes;
  }

  struct Slice {
    uint32_t a[kDown][4];
    uint32_t b[kAcross / 2][4];
  };

  __device__ void load_slice(Slice& slice, uint32_t stage, int index) const {
#pragma unroll
    for (int i = 0; i < kDown; ++i) load_a(slice.a[i], a_rows(stage, i), index);
#pragma unroll
    for (int j = 0; j < kAcross; j += 2) load_b(slice.b[j / 2], b_rows(stage, j), index);
  }

  __device__ void add(const Slice& slice) {
#pragma unroll
    for (int n = 0; n < kDown * kAcross; ++n) {
      const int i = n / kAcross;
      const int j = n % kAcross;
      mma<Config::input>(sums_[i][j], slice.a[i], slice.b[j / 2][j % 2 * 2],
                         slice.b[j / 2][j % 2 * 2 + 1]);
    }
  }

  __device__ void add_scaled(const char* stage) {
    const auto* scales = reinterpret_cast<const float*>(stage + Config::tile_bytes);
    const float of_b = scales[Config::rows] * kFp8Factor;
    uint32_t a[kDown][kSlices][4];
    float scale[kDown][2];
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        load_a(a[i][slice], a_rows(shared_address(stage), i), slice);
      }
      scale[i][0] = scales[row_ + 16 * i + fragment_row()] * of_b;
      scale[i][1] = scales[row_ + 16 * i + fragment_row() + 8] * of_b;
    }
#pragma unroll
    for (int j = 0; j < kAcross; j += 2) {
      Fragment products[kDown][2] = {};
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        uint32_t b[4];
        load_b(b, b_rows(shared_address(stage), j), slice);
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          mma<Config::input>(products[i][0], a[i][slice], b[0], b[1]);
          mma<Config::input>(products[i][1], a[i][slice], b[2], b[3]);
        }
      }
#pragma unroll
      for (int n = 0; n < 8 * kDown; ++n) {
        const int i = n / 8;
        sums_[i][j + n / 4 % 2][n % 4] += scale[i][n / 2 % 2] * products[i][n / 4 % 2][n % 4];
      }
    }
  }

  int row_;
  int column_;
  Fragment sums_[kDown][kAcross] = {};
};

template <typename Config>
__global__ void __launch_bounds__(Config::threads, Config::blocks)
    gemm(const __grid_constant__ PlainGemm gemm) {
  extern __shared__ __align__(128) char memory[];
  await_and_launch_dependents();
  const Schedule<Config> schedule(gemm.problem);
  for (int index = blockIdx.x; index < schedule.size(); index += gridDim.x) {
    const Tile tile = schedule[index];
    if (tile.rows == 0) continue;
    const Loader<Config> loader(gemm, tile, memory);
#pragma unroll 1
    for (int step = 0; step < Config::stages - 1; ++step) loader.fetch(step, step);

    Patch<Config> patch;
    patch.multiply(loader, memory, gemm.problem.steps);
    patch.write(Output<Config>(gemm.problem, tile));
    await_all_copies();
    __syncthreads();
  }
}

}  // namespace cubinet::kernels::portable

// For the manifest's expressions.
using namespace cubinet::kernels::portable;
using enum cubinet::kernels::Element;
