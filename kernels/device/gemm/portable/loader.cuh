// Copies one tile's operands into the stages, a step at a time, with all threads of the block.
#pragma once

#include "../shared_tile.cuh"
#include "config.cuh"

namespace cubinet::kernels::portable {

template <typename Config>
class Loader {
 public:
  __device__ Loader(const PortableGemm& gemm, const Tile& tile, char* memory)
      : gemm_(gemm), memory_(memory) {
    const GemmProblem& problem = gemm.problem;
    // Rows past the edge repeat the last one; their results are dropped.
#pragma unroll
    for (int i = 0; i < kOfA; ++i) {
      a_[i] = gemm.a + (tile.row + min(row(i), tile.rows - 1)) * gemm.a_pitch;
    }
    const bool gated = Output<Config>(problem, tile).gated();
#pragma unroll
    for (int i = 0; i < kOfB; ++i) {
      const int source = tile.column + (gated ? gated_row(row(i)) : row(i));
      b_[i] = gemm.b + tile.group * gemm.b_group_pitch + min(source, problem.n - 1) * gemm.b_pitch;
    }
    if constexpr (Config::scaled) {
      a_scales_ = a_scales(problem, tile, threadIdx.x);
      b_scales_ = b_scales(problem, tile, 0);
    }
  }

  // Commits one group of copies, an empty one past the end of K.
  __device__ void fetch(int step, int stage) const {
    if (step < gemm_.problem.steps) {
      char* base = memory_ + stage * Config::stage_bytes;
      const int64_t offset = int64_t{step} * kStepBytes + threadIdx.x % 8 * 16;
      const bool inside = offset < gemm_.k_bytes;
      const uint32_t to = shared_address(base) + swizzled(row(0), threadIdx.x % 8);
#pragma unroll
      for (int i = 0; i < kOfA + kOfB; ++i) {
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(
                         to + i * kRowsAtOnce * kStepBytes),
                     "l"((i < kOfA ? a_[i] : b_[i - kOfA]) + (inside ? offset : 0)),
                     "r"(inside ? 16 : 0)
                     : "memory");
      }
      if constexpr (Config::scaled) {
        float* scales = reinterpret_cast<float*>(base + Config::tile_bytes);
        if (threadIdx.x < Config::rows) {
          copy_async(scales + threadIdx.x, a_scales_ + step * gemm_.problem.a_scale_step_stride);
        }
        if (threadIdx.x == 0) copy_async(scales + Config::rows, b_scales_ + step);
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  // After this, the oldest stage is full and the one before it is free.
  __device__ static void await_stage() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Config::stages - 2) : "memory");
    __syncthreads();
  }

 private:
  static constexpr int kRowsAtOnce = Config::threads / 8;
  static constexpr int kOfA = Config::rows / kRowsAtOnce;
  static constexpr int kOfB = Config::columns / kRowsAtOnce;

  __device__ static int row(int i) { return i * kRowsAtOnce + threadIdx.x / 8; }

  // Gives each warp its gates, then their ups.
  __device__ int gated_row(int row) const {
    constexpr int kHalf = Config::warp_columns / 2;
    return row / Config::warp_columns * kHalf + row % kHalf +
           row / kHalf % 2 * (gemm_.problem.n / 2);
  }

  const PortableGemm& gemm_;
  char* memory_;
  const char* a_[kOfA];
  const char* b_[kOfB];
  const float* a_scales_ = nullptr;
  const float* b_scales_ = nullptr;
};

}  // namespace cubinet::kernels::portable
