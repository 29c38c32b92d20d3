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

  // `refill` starts the next copies; it is called once the tensor cores have work.
  template <typename Refill>
  __device__ void add_step(const char* stage, const Refill& refill) {
    if constexpr (Config::scaled) {
      refill();
      add_scaled(stage);
    } else {
      add_plain(shared_address(stage), refill);
    }
  }

  __device__ void write(const Output<Config>& output) {
    const int column = output.gated() ? column_ / 2 : column_;
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      output.activate(sums_[i], column);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        if (j < kAcross / 2 || !output.gated())
          output.write(sums_[i][j], row_ + 16 * i, column + 8 * j);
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

  template <typename Refill>
  __device__ void add_plain(uint32_t stage, const Refill& refill) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      uint32_t a[kDown][4];
#pragma unroll
      for (int i = 0; i < kDown; ++i) load_a(a[i], a_rows(stage, i), slice);
#pragma unroll
      for (int j = 0; j < kAcross; j += 2) {
        uint32_t b[4];
        load_b(b, b_rows(stage, j), slice);
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          mma<Config::type>(sums_[i][j], a[i], b[0], b[1]);
          mma<Config::type>(sums_[i][j + 1], a[i], b[2], b[3]);
        }
      }
      if (slice == 0) refill();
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
          mma<Config::type>(products[i][0], a[i][slice], b[0], b[1]);
          mma<Config::type>(products[i][1], a[i][slice], b[2], b[3]);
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
    gemm(const __grid_constant__ PortableGemm gemm) {
  extern __shared__ __align__(128) char memory[];
  take_turn();
  const Schedule<Config> schedule(gemm.problem);
  for (int index = blockIdx.x; index < schedule.size(); index += gridDim.x) {
    const Tile tile = schedule[index];
    if (tile.rows == 0) continue;
    const Loader<Config> loader(gemm, tile, memory);
#pragma unroll 1
    for (int step = 0; step < Config::stages - 1; ++step) loader.fetch(step, step);

    Patch<Config> patch;
    int stage = 0;
    int free = Config::stages - 1;
#pragma unroll 1
    for (int step = 0; step < gemm.problem.steps; ++step) {
      loader.await_stage();
      patch.add_step(memory + stage * Config::stage_bytes,
                     [&] { loader.fetch(step + Config::stages - 1, free); });
      free = stage;
      stage = stage + 1 == Config::stages ? 0 : stage + 1;
    }
    patch.write(Output<Config>(gemm.problem, tile));
    __syncthreads();
  }
}

}  // namespace cubinet::kernels::portable

// For the manifest's expressions.
using namespace cubinet::kernels::portable;
using enum cubinet::kernels::Element;
