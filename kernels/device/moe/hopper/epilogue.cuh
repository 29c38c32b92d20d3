// From a tile's sums to memory. A lane's results are neighbours in a token's row, so they can be
// stored straight from its registers. Those of long tiles are staged instead.
#pragma once

#include "../activation.cuh"
#include "../fp8_rows.cuh"
#include "../row_terms.cuh"
#include "staging.cuh"

namespace cubinet::kernels::experts {

// Stores in `row` unless that is past the last. The compiler would branch around each store.
#define CUBINET_STORE_ROW(store, ...)                                            \
  asm volatile(                                                                  \
      "{ .reg .pred wanted; .reg .u64 at; setp.lt.s32 wanted, %2, %3;\n"         \
      "mad.wide.u32 at, %1, %2, %0; @wanted st.global" store "; }" ::"l"(first), \
      "r"(pitch), "r"(row), "r"(rows), __VA_ARGS__)

template <typename Value>
__device__ void store_row(char* first, uint32_t pitch, int row, int rows, Value value) {
  if constexpr (sizeof value == 4) {
    CUBINET_STORE_ROW(".b32 [at], %4", "r"(value));
  } else {
    CUBINET_STORE_ROW(".v2.b32 [at], {%4, %5}", "r"(value.x), "r"(value.y));
  }
}
#undef CUBINET_STORE_ROW

template <typename Config>
class Writer {
 public:
  using Sums = Fragment[2][Config::fragments];

  __device__ Writer(const HopperExperts& experts, Shared<Config>& shared, Turns<Config>& turns,
                    const Task& task, int warp)
      : experts_(experts),
        shared_(shared),
        turns_(turns),
        job_(task.job),
        is_down_(task.gemm == kDown),
        staged_(is_staged<Config>(experts, task)),
        gemm_(experts.gemms[is_down_]),
        warp_(warp),
        rows_(job_.rows),
        slab_(job_.slab + warp) {}

  __device__ __forceinline__ void write(Sums& sums, const RowTerms<Config::format>& terms) const {
    if (terms.needed(gemm_.matrix)) {
      for_each_fragment([&](int i) {
        terms.apply(sums[0][i], 0);
        terms.apply(sums[1][i], 1);
      });
    }
    if (!is_down_) activate_all(sums);
    if (Config::fp8_rows && !is_down_) {
      write_quantized(sums);
    } else {
      write_wide(sums);
    }
    if (staged_) turns_.give();
  }

 private:
  __device__ bool gated() const { return gemm_.matrix.gated; }
  __device__ bool inside() const { return slab_ < gemm_.matrix.slabs; }

  // Of the tokens from `Begin` to `End` that the tile has.
  template <int Begin = 0, int End = Config::tokens, typename Visit>
  __device__ void for_each_fragment(const Visit& visit) const {
#pragma unroll
    for (int i = Begin / 8; i < End / 8; i += 2) {
      if (8 * i >= rows_) break;
      visit(i);
      visit(i + 1);
    }
  }

  // Stores `value(fragment, token)` for each of the lane's tokens. `bytes` is one result's size.
  template <int Begin = 0, int End = Config::tokens, typename Value>
  __device__ void store_tokens(int bytes, const Value& value) const {
    const uint32_t pitch = gemm_.out_pitch;
    char* first = gemm_.out + uint64_t(job_.row + 2 * in_quad()) * pitch +
                  column_of(gemm_.matrix, slab_) * bytes;
    const int left = inside() ? rows_ - 2 * in_quad() : 0;
    for_each_fragment<Begin, End>([&](int i) {
#pragma unroll
      for (int j = 0; j < 2; ++j) store_row(first, pitch, 8 * i + j, left, value(i, j));
    });
  }

  __device__ void activate_all(Sums& sums) const {
    const Activation& activation = experts_.activation;
    if (!activation.is_swiglu) {
      return for_each_fragment(
          [&](int i) { activate<Config::wide>(activation, gated(), sums[0][i], sums[1][i]); });
    }
    for_each_fragment([&](int i) { swiglu<Config::wide>(sums[0][i], sums[1][i]); });
  }

  __device__ void write_wide(const Sums& sums) const {
    const auto pair_of = [&](int tile, int i, int token) {
      return pack<Config::wide>(sums[tile][i][token], sums[tile][i][2 + token]);
    };
    if (!Config::fp8_rows && gated())
      return store_tokens(2, [&](int i, int token) { return pair_of(0, i, token); });

    const auto four_of = [&](int i, int token) {
      return uint2{pair_of(0, i, token), pair_of(1, i, token)};
    };
    if (staged_) turns_.take();
    store_tokens<Config::staged_tokens>(2, four_of);
    if (!staged_) return store_tokens<0, Config::staged_tokens>(2, four_of);

    // Two warps fill a panel.
    const uint32_t panel = shared_.staging() + warp_ / 2 % 2 * Config::staged_panel_bytes;
    const uint32_t even = panel + swizzled(2 * in_quad(), 2 * kSlabRows * (warp_ % 2) + 8 * quad());
    const uint32_t places[] = {even, even ^ swizzled(1, 0)};
    for_each_fragment<0, Config::staged_tokens>([&](int i) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const uint2 four = four_of(i, j);
        asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(places[j] + 8 * i * kStepBytes),
                     "r"(four.x), "r"(four.y)
                     : "memory");
      }
    });
  }

  __device__ static int swizzled(int row, int byte) {
    return row * kStepBytes + (byte ^ row % 8 * 16);
  }

  __device__ static void meet_consumers() {
    asm volatile("bar.sync 1, %0;" ::"n"(Config::consumers) : "memory");
  }

  __device__ static uint32_t larger(uint32_t a, uint32_t b) {
    return as_word<Element::bf16>(__hmax2(as_pair<Element::bf16>(a), as_pair<Element::bf16>(b)));
  }

  // The largest magnitude of each of a lane's two tokens, as BF16.
  __device__ static uint32_t maxima_of(const Fragment& values) {
    return pack<Element::bf16>(fmaxf(fabsf(values[0]), fabsf(values[2])),
                               fmaxf(fabsf(values[1]), fabsf(values[3])));
  }

  // Eight fragments are reduced at once. Each shuffle hands half of those that are left to another
  // quad, so that quad i ends with the i-th.
  __device__ void share_maxima(const Sums& sums) const {
#pragma unroll
    for (int base = 0; base < Config::fragments; base += 8) {
      if (8 * base >= rows_) break;
      uint32_t pairs[8] = {};
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        if (tile == 1 && gated()) break;
#pragma unroll
        for (int i = 0; i < 8 && base + i < Config::fragments; ++i) {
          const uint32_t pair = maxima_of(sums[tile][base + i]);
          pairs[i] = tile == 0 ? pair : larger(pairs[i], pair);
        }
      }
#pragma unroll
      for (int half = 4; half > 0; half /= 2) {
        const bool upper = (quad() & half) != 0;
#pragma unroll
        for (int i = 0; i < half; ++i) {
          const uint32_t kept = upper ? pairs[i + half] : pairs[i];
          const uint32_t given = upper ? pairs[i] : pairs[i + half];
          pairs[i] = larger(kept, __shfl_xor_sync(kWholeWarp, given, 4 * half));
        }
      }
      if (base + quad() < Config::fragments)
        reinterpret_cast<uint32_t*>(shared_.maxima[warp_])[4 * base + lane()] = pairs[0];
    }
  }

  // A thread takes one token's block of 128 activations. Without gates, a tile has two such.
  __device__ void choose_scales(int block) const {
    const int token = threadIdx.x;
    const int slabs = gated() ? kTileSlabs : kTileSlabs / 2;
    const int first = slab_ - warp_ + block * slabs;
    if (token >= rows_ || first >= gemm_.matrix.slabs) return;
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < kTileSlabs; ++i) {
      if (i < slabs && first + i < gemm_.matrix.slabs)
        largest = max(largest, uint32_t{shared_.maxima[block * slabs + i][token]});
    }
    const RowScale scale(__uint_as_float(largest << 16), Config::packed);
    shared_.factors[block][token] = scale.factor;
    const int step = gated() ? first / 8 : first / 4;
    experts_
        .activation_scales[step * experts_.scales_per_step + scales_of(job_) + scale_place(token)] =
        scale.bits;
  }

  __device__ void write_quantized(const Sums& sums) const {
    share_maxima(sums);
    if (staged_) turns_.take_together();
    meet_consumers();
#pragma unroll 1
    for (int block = 0; block < (gated() ? 1 : 2); ++block) choose_scales(block);
    meet_consumers();
    const float* factors = shared_.factors[gated() ? 0 : warp_ / 4] + 2 * in_quad();
    const auto pair_of = [&](int tile, int i, int token) {
      const float factor = factors[8 * i + token];
      const Fragment& values = sums[tile][i];
      return to_fp8_pair(values[token] * factor, values[2 + token] * factor);
    };
    if (!gated()) {
      return store_tokens(1, [&](int i, int token) {
        return uint32_t(pair_of(0, i, token) | pair_of(1, i, token) << 16);
      });
    }
    // A lane has only two bytes of each token. Transposing gives a warp 16 of one in a row.
    const auto both_of = [&](int i) { return pair_of(0, i, 0) | uint32_t{pair_of(0, i, 1)} << 16; };
    if (staged_) {
      const uint32_t place = shared_.staging() + swizzled(lane() % 16, 16 * warp_);
      return for_each_fragment([&](int i) {
        if (i % 2 != 0) return;
        asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(
                         place + 8 * i * kStepBytes),
                     "r"(both_of(i)), "r"(both_of(i + 1)));
      });
    }
    const uint32_t pitch = gemm_.out_pitch;
    char* first = gemm_.out + uint64_t(job_.row + quad()) * pitch + 16 * slab_ + 4 * in_quad();
    const int left = inside() ? rows_ - quad() : 0;
    for_each_fragment<0, Config::stages_activations ? Config::most_unstaged : Config::tokens>(
        [&](int i) { store_row(first, pitch, 8 * i, left, transposed(both_of(i))); });
  }

  const HopperExperts& experts_;
  Shared<Config>& shared_;
  Turns<Config>& turns_;
  const Job& job_;
  bool is_down_;
  bool staged_;
  const ExpertGemm& gemm_;
  int warp_;
  int rows_;
  int slab_;
};

}  // namespace cubinet::kernels::experts
