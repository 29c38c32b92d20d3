// What all GEMM kernels do between their accumulators and memory.
#pragma once

#include "../../abi/format.hpp"
#include "../common/fragment.cuh"
#include "../common/numeric.cuh"
#include "scales.cuh"
#include "schedule.cuh"

namespace cubinet::kernels {

template <Element Type, bool Grouped>
struct GemmKind : GemmTraits<Type, Grouped> {
  using Traits = GemmTraits<Type, Grouped>;
  // With neither groups nor scales, tiles may start at any column, and operands may swap.
  static constexpr bool plain = !Grouped && !Traits::scaled;

  __device__ static bool gated(const GemmProblem& problem) {
    return Traits::can_gate && problem.epilogue == Epilogue::swiglu;
  }
};

__device__ inline int fragment_row() { return lane() / 4; }
__device__ inline int fragment_column() { return lane() % 4 * 2; }

// A copy of a sum, for a store that takes neighbouring registers. Were the sums themselves held in
// such, half of those that FP8 scales would share a bank with their product and its factor.
template <typename Config>
__device__ float for_vector(float sum) {
  if constexpr (Config::scaled) asm("add.f32 %0, %0, 0f00000000;" : "+f"(sum));
  return sum;
}

// Stores a pair of floats if `column` is below `store_below`, and has memory add them if it is
// below `add_below`. Written with branches, this would double the size of a wide tile's epilogue.
__device__ inline void put_pair(float* to, float x, float y, int column, int store_below,
                                int add_below) {
  asm volatile(
      "{ .reg .pred store, add;\n"
      "setp.lt.s32 store, %3, %4; setp.lt.s32 add, %3, %5;\n"
      "@store st.global.v2.f32 [%0], {%1, %2};\n"
#if __CUDA_ARCH__ >= 900
      "@add red.global.add.v2.f32 [%0], {%1, %2}; }"
#else
      "@add red.global.add.f32 [%0], %1; @add red.global.add.f32 [%0 + 4], %2; }"
#endif
      ::"l"(to),
      "f"(x), "f"(y), "r"(column), "r"(store_below), "r"(add_below)
      : "memory");
}

// Rows and columns count from the tile's corner.
template <typename Config>
class Output {
 public:
  __device__ Output(const GemmProblem& problem, const Tile& tile)
      : problem_(problem), tile_(tile) {}

  __device__ bool gated() const { return Config::gated(problem_); }
  __device__ bool backward() const {
    return Config::can_backward && problem_.epilogue == Epilogue::dglu;
  }
  __device__ bool biased() const { return problem_.bias != nullptr; }
  __device__ bool scaled() const {
    return __builtin_expect(Config::scaled && scales_columns(problem_), false);
  }
  __device__ bool in_fp32() const {
    return __builtin_expect(problem_.store != Store::rounded, false);
  }

  __device__ void scale(Fragment& values, int column) const {
    const float* scales =
        problem_.b_scale + tile_.group * problem_.b_scale_group_stride + fragment_column();
    scales += min(tile_.column + column, problem_.n - 8);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] *= scales[i % 2];
  }

  __device__ void add_bias(Fragment& values, int column, bool of_up = false) const {
    // Clamped and not skipped, so that a tile's loads can all be in flight at once.
    const uint16_t* bias = problem_.bias + int64_t{tile_.group} * problem_.n +
                           (of_up ? problem_.n / 2 : 0) + fragment_column();
    const float2 pair =
        unpack<Config::result>(load<1>(bias + min(tile_.column + column, width() - 8)).word[0]);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] += i % 2 == 0 ? pair.x : pair.y;
  }

  // Scales a row of fragments that starts at `column`, and adds the bias. If gated, its first half
  // holds gates and its second their ups, and the results replace the gates.
  template <int Count>
  __device__ void activate(Fragment (&values)[Count], int column) const {
    constexpr int kHalf = Count / 2;
    if (scaled()) {
#pragma unroll
      for (int i = 0; i < Count; ++i) scale(values[i], column + 8 * i);
    }
    if (biased()) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const bool up = i >= kHalf && gated();
        add_bias(values[i], column + 8 * (up ? i - kHalf : i), up);
      }
    }
    if (!gated()) return;
#pragma unroll
    for (int i = 0; i < 4 * kHalf; ++i) {
      values[i / 4][i % 4] = swiglu(values[i / 4][i % 4], values[kHalf + i / 4][i % 4]);
    }
  }

  // A row of fragments. Only one thread adds to each element, so the sums are repeatable.
  template <int Count>
  __device__ void write_fp32(const Fragment* values, int row, int column) const {
    const bool adds = problem_.store == Store::fp32_sum;
    column += tile_.column + fragment_column();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int own = row + fragment_row() + 8 * half;
      const int room = own < tile_.rows ? problem_.n - column : 0;
      float* d =
          reinterpret_cast<float*>(problem_.d) + (tile_.row + own) * problem_.d_stride + column;
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        put_pair(d + 8 * i, for_vector<Config>(values[i][2 * half]),
                 for_vector<Config>(values[i][2 * half + 1]), 8 * i, adds ? 0 : room,
                 adds ? room : 0);
      }
    }
  }

  __device__ void write(const Fragment& values, int row, int column) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      write(Packed<1>{pack<Config::result>(values[2 * i], values[2 * i + 1])},
            row + fragment_row() + 8 * i, column + fragment_column());
    }
  }

  __device__ void write(const Fragment& left, const Fragment& right, int row, int column) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      write_across(pack<Config::result>(left[2 * i], left[2 * i + 1]),
                   pack<Config::result>(right[2 * i], right[2 * i + 1]), row + 8 * i, column);
    }
  }

  // Two neighbouring blocks of 8 by 8. Lanes trade words first, so that stores fill whole sectors.
  __device__ void write_across(uint32_t left, uint32_t right, int row, int column) const {
    const bool odd = lane() % 2 == 1;
    const uint32_t got = __shfl_xor_sync(kWholeWarp, odd ? left : right, 1);
    write(odd ? Packed<2>{got, right} : Packed<2>{left, got}, row + fragment_row(),
          column + fragment_column() + (odd ? 6 : 0));
  }

  template <int Words>
  __device__ void write(Packed<Words> values, int row, int column) const {
    if (row >= tile_.rows || tile_.column + column >= width()) return;
    uint16_t* d = problem_.d + (tile_.row + row) * problem_.d_stride + tile_.column + column;
    if (!backward()) return store(d, values);

    const uint16_t* saved =
        problem_.saved + (tile_.row + row) * problem_.saved_stride + tile_.column + column;
    Packed<Words> gate = load<Words>(saved);
    Packed<Words> up = load<Words>(saved + problem_.n);
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      const float2 gradient = unpack<Config::result>(values.word[i]);
      const float2 g = unpack<Config::result>(gate.word[i]);
      const float2 u = unpack<Config::result>(up.word[i]);
      const float2 low = swiglu_backward(gradient.x, g.x, u.x);
      const float2 high = swiglu_backward(gradient.y, g.y, u.y);
      gate.word[i] = pack<Config::result>(low.x, high.x);
      up.word[i] = pack<Config::result>(low.y, high.y);
    }
    store(d, gate);
    store(d + problem_.n, up);
  }

 private:
  __device__ int width() const { return gated() ? problem_.n / 2 : problem_.n; }

  const GemmProblem& problem_;
  Tile tile_;
};

}  // namespace cubinet::kernels
