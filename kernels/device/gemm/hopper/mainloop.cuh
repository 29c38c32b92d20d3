// A consumer warp's walk along K for one tile.
#pragma once

#include "../../sm90/wgmma.cuh"
#include "../shared_tile.cuh"
#include "config.cuh"

namespace cubinet::kernels::hopper {

// Even and odd registers are two banks, and scaling a product takes a cycle more if it, its factor
// and its sum are all in one. The assembler avoids that only by chance. These stores never run, but
// they take each pair of sums in reverse, which puts every sum in the other bank from its product.
template <int Count>
__device__ void steer_banks(const Fragment (&sums)[Count], const GemmProblem& problem) {
  if (__builtin_expect(problem.steps != 0, true)) return;
#pragma unroll
  for (const Fragment& sum : sums) {
    asm volatile("st.volatile.shared.v4.f32 [%4], {%1, %0, %3, %2};" ::"f"(sum[0]), "f"(sum[1]),
                 "f"(sum[2]), "f"(sum[3]), "r"(0));
  }
}

template <typename Config>
class Mainloop {
 public:
  using Sums = Fragment[Config::fragments];

  __device__ Mainloop(const HopperGemm& gemm, Shared<Config>& shared, int warp)
      : shared_(shared),
        a_(shared.a(0) + warp / 4 * 64 * kStepBytes),
        b_(shared.b(0)),
        warp_(warp),
        tells_partner_(gemm.paired && lane() == 0),
        partner_(from_lane(cluster_rank() ^ 1)) {}

  __device__ Tile next_tile() {
    await_stage();
    const Tile tile = lane() == 0 ? shared_.tile[at_.stage] : Tile{};
    return {from_lane(tile.group), from_lane(tile.row), from_lane(tile.rows),
            from_lane(tile.column)};
  }

  // For a warpgroup whose rows are all padding.
  __device__ void skip(int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step, advance()) {
      await_stage();
      release(at_.stage);
    }
  }

  __device__ void multiply(Sums& sums, int steps, int width) {
    __builtin_assume(steps > 0);
    if constexpr (Config::scaled) {
      multiply_scaled(sums, steps);
    } else {
      multiply_narrowed<Config::fragments>(sums, steps, width);
    }
  }

 private:
  __device__ void await_stage() { shared_.full[at_.stage].wait(at_.parity); }

  // A partner writes into this block's stages too, so both hear of it. Every lane reads
  // scales, so with those each arrives for itself.
  __device__ void release(int stage) const {
    if (Config::scaled || lane() == 0) shared_.empty[stage].arrive();
    if (tells_partner_) shared_.empty[stage].arrive_in(partner_);
  }

  template <int Count>
  __device__ void issue(Fragment (&sums)[Count], Operand b, bool keep) const {
    wgmma_begin();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      Wgmma<Config::input, Count>::issue(sums, a_ + slice * kSliceBytes, b + slice * kSliceBytes,
                                         keep || slice > 0);
    }
    wgmma_commit();
  }

  // The operands are carried along: working them out anew would delay each step's first product.
  __device__ void advance() {
    at_.advance();
    const int bytes = (at_.stage == 0 ? 1 - Config::stages : 1) * Config::stage_bytes;
    a_ = a_ + bytes;
    b_ = b_ + bytes;
  }

  // An instruction's width is fixed, so each has a loop of its own.
  template <int Count>
  __device__ void multiply_narrowed(Sums& sums, int steps, int width) {
    if constexpr (Count > Config::least_fragments) {
      if (width < 8 * Count) return multiply_narrowed<Count - 1>(sums, steps, width);
    }
    multiply_plain(reinterpret_cast<Fragment(&)[Count]>(sums), steps);
  }

  template <int Count>
  __device__ void multiply_plain(Fragment (&sums)[Count], int steps) {
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, advance()) {
      await_stage();
      issue(sums, b_, step > 0);
      wgmma_wait<1>();
      if (step > 0) release(previous);
      previous = at_.stage;
    }
    wgmma_wait<0>();
    pin(sums);
    release(previous);
  }

  struct Scales {
    float of_row[2];
    float of_column[Config::b_scale_count];
  };

  __device__ Scales read_scales(int row) {
    const float* stage = shared_.scales(at_.stage);
    Scales scales{{stage[row], stage[row + 8]}};
#pragma unroll
    for (int i = 0; i < Config::b_scale_count; ++i) scales.of_column[i] = stage[Config::rows + i];
    return scales;
  }

  // Each step's products are scaled and added in FP32, while the other warpgroup has the tensor
  // cores. That leaves no slack, so all else is done while this warpgroup's own products are under
  // way. Products and sums must both fit in registers, so wide tiles take two passes.
  __device__ void multiply_scaled(Sums& sums, int steps) {
    constexpr int kPasses = Config::columns > 192 ? 2 : 1;
    constexpr int kWidth = Config::fragments / kPasses;
    // The shuffle keeps the compiler from working this out again at every step.
    const int row = from_lane(unsigned(16 * warp_ + fragment_row()) % Config::rows, lane());
    Scales next = read_scales(row);
#pragma unroll
    for (int i = 0; i < 4 * Config::fragments; ++i) sums[i / 4][i % 4] = 0;

#pragma unroll 1
    for (int left = steps; left > 0; --left) {
      const Scales scales = next;
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        Fragment products[kWidth];
        issue(products, b_ + pass * kWidth * 8 * kStepBytes, false);
        // Pinned, or they are worked out after the wait, from copies of scales that `next`
        // replaces.
        const auto scale_of = [&](int fragment) {
          return 8 * (pass * kWidth + fragment) / Config::scale_columns;
        };
        float factors[Config::b_scale_count][2];
#pragma unroll
        for (int i = 2 * scale_of(0); i < 2 * scale_of(kWidth - 1) + 2; ++i) {
          factors[i / 2][i % 2] = scales.of_row[i % 2] * scales.of_column[i / 2];
          asm volatile("" : "+f"(factors[i / 2][i % 2]));
        }
        if (pass < kPasses - 1) {
          wgmma_wait<0>();
        } else {
          const int stage = at_.stage;
          advance();
          if (left > 1) {
            await_stage();
            next = read_scales(row);
          }
          wgmma_wait<0>();
          release(stage);
        }
        pin(products);
#pragma unroll
        for (int i = 0; i < 4 * kWidth; ++i) {
          sums[pass * kWidth + i / 4][i % 4] +=
              factors[scale_of(i / 4)][i % 4 / 2] * products[i / 4][i % 4];
        }
      }
    }
  }

  Shared<Config>& shared_;
  Cursor<Config::stages> at_;
  Operand a_;
  Operand b_;
  int warp_;
  bool tells_partner_;
  int partner_;
};

}  // namespace cubinet::kernels::hopper
