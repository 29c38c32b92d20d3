// From a tile's sums to memory. A lane's results are neighbours in a token's row, so they are
// stored straight from its registers.
#pragma once

#include "../../moe/quantize.cuh"
#include "../activation.cuh"
#include "../four_bit.cuh"
#include "config.cuh"

namespace cubinet::kernels::experts {

template <typename Config>
class Writer {
 public:
  using Sums = Fragment[2][Config::fragments];

  __device__ Writer(const HopperExperts& experts, Shared<Config>& shared, const Task& task,
                      int warp)
      : experts_(experts),
        shared_(shared),
        job_(task.job),
        is_down_(from_lane(task.gemm) == kDown),
        gemm_(experts.gemms[is_down_]),
        warp_(warp),
        rows_(from_lane(job_.rows)),
        slab_(from_lane(job_.slab) + warp) {}

  __device__ void write(Sums& sums, const RowTerms<Config::format>& terms) const {
    if (terms.needed(gemm_.matrix)) {
      for_each_fragment([&](int i) {
        terms.apply(sums[0][i], 0);
        terms.apply(sums[1][i], 1);
      });
    }
    if (!is_down_) activate_all(sums);
    if (Config::fp8_rows && !is_down_) {
      write_quantized(sums);
    } else if (gated()) {
      write_wide(sums, true);
    } else {
      write_wide(sums, false);
    }
  }

 private:
  __device__ bool gated() const { return gemm_.matrix.gated; }
  __device__ bool inside() const { return slab_ < gemm_.matrix.slabs; }

  template <typename Visit>
  __device__ void for_each_fragment(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < Config::fragments; i += 2) {
      if (8 * i >= rows_) break;
      visit(i);
      visit(i + 1);
    }
  }

  // Calls `visit(fragment, token, row)` for each of the lane's tokens.
  template <typename Visit>
  __device__ void for_each_token(int bytes, const Visit& visit) const {
    const uint32_t pitch = gemm_.out_pitch;
    char* first = gemm_.out + uint64_t(job_.row + 2 * in_quad()) * pitch +
                  column_of(gemm_.matrix, slab_) * bytes;
    const int left = inside() ? rows_ - 2 * in_quad() : 0;
    for_each_fragment([&](int i) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (8 * i + j < left) visit(i, j, first + uint64_t{pitch} * uint32_t(8 * i + j));
      }
    });
  }

  __device__ void activate_all(Sums& sums) const {
    const Activation& activation = experts_.activation;
    if (!activation.is_swiglu) {
      return for_each_fragment(
          [&](int i) { activate<Config::wide>(activation, gated(), sums[0][i], sums[1][i]); });
    }
    for_each_fragment([&](int i) {
#pragma unroll
      for (int j = 0; j < 4; ++j)
        sums[0][i][j] = weigh<Config::wide>(sums[0][i][j], 0.5F * sums[0][i][j]) * sums[1][i][j];
    });
  }

  __device__ void write_wide(const Sums& sums, bool gated) const {
    for_each_token(2, [&](int i, int token, char* at) {
      store_results<Config::wide>(reinterpret_cast<uint16_t*>(at), gated, sums[0][i], sums[1][i],
                                  token);
    });
  }

  __device__ static void meet_consumers() {
    asm volatile("bar.sync 1, %0;" ::"n"(32 * kTileSlabs) : "memory");
  }

  // Both of a lane's tokens go through the shuffles together, as BF16.
  __device__ void share_maxima(const Sums& sums) const {
    const bool both_tiles = !gated();
    for_each_fragment([&](int i) {
      float largest[2];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        largest[j] = fmaxf(fabsf(sums[0][i][j]), fabsf(sums[0][i][2 + j]));
        if (both_tiles)
          largest[j] = fmaxf(largest[j], fmaxf(fabsf(sums[1][i][j]), fabsf(sums[1][i][2 + j])));
      }
      auto pair = __floats2bfloat162_rn(largest[0], largest[1]);
#pragma unroll
      for (int distance = 4; distance < 32; distance *= 2)
        pair = __hmax2(pair, __shfl_xor_sync(kWholeWarp, pair, distance));
      if (quad() != 0) return;
      *reinterpret_cast<uint32_t*>(&shared_.maxima[warp_][8 * i + 2 * in_quad()]) =
          as_word<Element::bf16>(pair);
    });
  }

  // A thread takes one token's block of 128 activations. Without gates, a tile has two such.
  __device__ void choose_scales() const {
    const int token = threadIdx.x % 128;
    const int block = threadIdx.x / 128;
    const int slabs = gated() ? kTileSlabs : kTileSlabs / 2;
    const int first = slab_ - warp_ + block * slabs;
    if (token >= rows_ || block * slabs >= kTileSlabs || first >= gemm_.matrix.slabs) return;
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < kTileSlabs; ++i) {
      if (i < slabs && first + i < gemm_.matrix.slabs)
        largest = max(largest, uint32_t{shared_.maxima[block * slabs + i][token]});
    }
    const float scale = fp8_scale_for(__uint_as_float(largest << 16));
    shared_.factors[block][token] = __fdividef(1, scale);
    const ExpertGemm& down = experts_.gemms[kDown];
    down.in_scales[(gated() ? first / 8 : first / 4) * down.scale_step_stride + job_.row + token +
                   kScaleGap * job_.expert] = scale;
  }

  __device__ void write_quantized(const Sums& sums) const {
    static_assert(!Config::fp8_rows || Config::tokens <= 128);
    share_maxima(sums);
    meet_consumers();
    choose_scales();
    meet_consumers();
    const float* factors = shared_.factors[gated() ? 0 : warp_ / 4] + 2 * in_quad();
    const auto pair_of = [&](int tile, int i, int token) {
      const float factor = factors[8 * i + token];
      const Fragment& values = sums[tile][i];
      return __nv_cvt_float2_to_fp8x2({values[token] * factor, values[2 + token] * factor},
                                      __NV_SATFINITE, __NV_E4M3);
    };
    if (gated()) {
      for_each_token(1, [&](int i, int token, char* at) {
        *reinterpret_cast<uint16_t*>(at) = pair_of(0, i, token);
      });
    } else {
      for_each_token(1, [&](int i, int token, char* at) {
        *reinterpret_cast<uint32_t*>(at) = pair_of(0, i, token) | pair_of(1, i, token) << 16;
      });
    }
  }

  const HopperExperts& experts_;
  Shared<Config>& shared_;
  const Job& job_;
  bool is_down_;
  const ExpertGemm& gemm_;
  int warp_;
  int rows_;
  int slab_;
};

}  // namespace cubinet::kernels::experts
