// Copies one tile's operands into the stages, a step at a time, with all threads of the block.
#pragma once

#include "../shared_tile.cuh"
#include "config.cuh"

namespace cubinet::kernels::portable {

template <typename Config>
class Loader {
 public:
  __device__ Loader(const PlainGemm& gemm, const Tile& tile, char* memory)
      : gemm_(gemm), memory_(memory), gated_(Config::gated(gemm.problem)) {
    const GemmProblem& problem = gemm.problem;
    const int row = threadIdx.x / 8;
    a_ = gemm.a + (int64_t{tile.row} + row) * gemm.a_pitch + chunk() * 16;
    b_ = gemm.b + tile.group * gemm.b_group_pitch + (tile.column + b_row(row)) * gemm.b_pitch +
         chunk() * 16;
    rows_left_ = tile.rows - row;
    columns_left_ = (gated_ ? problem.n / 2 : problem.n) - tile.column - column(row);
    if constexpr (Config::scaled) {
      a_scale_ = a_scale_index(problem, tile, threadIdx.x);
      b_scale_ = b_scale_index(problem, tile, 0);
    }
  }

  // Starts one of the `kParts` of a step's copies. Past the end of K, they write zeros.
  static constexpr int kParts = kSlices - 1;
  __device__ void fetch(int step, int stage, int part) const {
    constexpr int kOfA = Config::rows / kRowsAtOnce;
    char* base = memory_ + stage * Config::stage_bytes;
    const int64_t offset = int64_t{step} * kStepBytes;
    const bool inside = offset + chunk() * 16 < gemm_.k_bytes;
    const uint32_t to = shared_address(base) + swizzled(threadIdx.x / 8, chunk());
#pragma unroll
    for (int i = part; i < kOfA + Config::columns / kRowsAtOnce; i += kParts) {
      const int row = (i < kOfA ? i : i - kOfA) * kRowsAtOnce;
      copy_chunk(
          to + i * kRowsAtOnce * kStepBytes,
          i < kOfA ? a_ + offset + row * gemm_.a_pitch : b_ + offset + b_row(row) * gemm_.b_pitch,
          inside && (i < kOfA ? row < rows_left_ : column(row) < columns_left_));
    }
    if (part < kParts - 1) return;
    if (Config::scaled && step < gemm_.problem.steps) {
      float* scales = reinterpret_cast<float*>(base + Config::tile_bytes);
      const GemmProblem& problem = gemm_.problem;
      if (threadIdx.x < Config::rows) {
        fetch_scale(scales + threadIdx.x, problem.a_scale, problem.a_scale_type,
                    a_scale_ + step * problem.a_scale_step_stride);
      }
      if (threadIdx.x == 0) {
        fetch_scale(scales + Config::rows, problem.b_scale, problem.b_scale_type,
                    b_scale_ + step * problem.b_scale_step_stride);
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  __device__ void fetch(int step, int stage) const {
#pragma unroll
    for (int part = 0; part < kParts; ++part) fetch(step, stage, part);
  }

  // After this, the oldest stage is full and the one before it is free.
  __device__ static void await_stage() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Config::stages - 2) : "memory");
    __syncthreads();
  }

 private:
  static constexpr int kRowsAtOnce = Config::threads / 8;
  static constexpr int kHalf = Config::warp_columns / 2;

  __device__ static int chunk() { return threadIdx.x % 8; }

  __device__ static void fetch_scale(float* to, const float* array, Element type, int64_t index) {
    if (type == Element::fp32) {
      copy_async(to, array + index);
    } else {
      *to = StoredScale(array, type, index).value(type);
    }
  }

  // Unless `wanted`, this reads nothing and writes zeros.
  __device__ static void copy_chunk(uint32_t destination, const char* source, bool wanted) {
    asm volatile(
        "{ .reg .pred skip; setp.eq.u32 skip, %2, 0;\n"
        "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skip; }" ::"r"(destination),
        "l"(source), "r"(uint32_t{wanted})
        : "memory");
  }

  // Where a row of the B tile goes in the output, and where it comes from in B. If gated, each
  // warp gets its gates and then their ups. Both add up over a thread's first row and its steps.
  __device__ int column(int row) const {
    return gated_ ? row / Config::warp_columns * kHalf + row % kHalf : row;
  }
  __device__ int64_t b_row(int row) const {
    return column(row) + (gated_ && row / kHalf % 2 == 1 ? gemm_.problem.n / 2 : 0);
  }

  const PlainGemm& gemm_;
  char* memory_;
  bool gated_;
  const char* a_;
  const char* b_;
  int rows_left_;
  int columns_left_;
  int64_t a_scale_ = 0;  // the index of the first
  int64_t b_scale_ = 0;
};

}  // namespace cubinet::kernels::portable
