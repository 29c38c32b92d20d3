// A consumer warp's walk along K for one tile. The tile's tokens, in units of 16, decide the width
// of the instructions, so an expert with few rows costs few products.
#pragma once

#include "../../sm90/wgmma_registers.cuh"
#include "config.cuh"
#include "fp8_scales.cuh"

namespace cubinet::kernels::experts {

template <typename Config>
class Mainloop {
 public:
  using Sums = Fragment[2][Config::fragments];

  __device__ Mainloop(Shared<Config>& shared, int warp, const Packing& packing)
      : shared_(shared),
        warp_(warp),
        block_(shared.weights(0) + warp * packing.block_bytes - packing.scales_at),
        weights_(shared.weights(0) + warp / 4 * (Config::weight_bytes / 4)),
        tokens_(shared.tokens(0)) {}

  __device__ __forceinline__ void multiply(Sums& sums, const ExpertMatrix& matrix, const Job& job,
                                           bool is_down) {
    const int steps = matrix.steps;
    __builtin_assume(steps > 0);
    if (job.slab + warp_ / 4 * 4 >= matrix.slabs) return skip(steps);
    with_width<2, Config::fragments>(
        job.rows, [&]<int Count>() __attribute__((always_inline)) {
          auto& first = reinterpret_cast<Fragment(&)[Count]>(sums[0]);
          auto& second = reinterpret_cast<Fragment(&)[Count]>(sums[1]);
          if constexpr (Config::scale_arrays) {
            static_assert(Config::native && Config::fp8_rows);
            if (is_down) return multiply_fp8<true>(first, second, matrix, job);
            multiply_fp8<false>(first, second, matrix, job);
          } else if constexpr (Config::fp8_rows) {
            multiply_converted(first, second, steps, is_down);
          } else if constexpr (Config::packed) {
            multiply_packed(first, second, matrix.packing, steps);
          } else {
            static_assert(Config::native);
            multiply_plain(first, second, steps);
          }
        });
  }

 private:
  using Operand = hopper::Operand;
  static constexpr int kSliceBytes = 32;  // of a step, that an instruction takes

  // Bisects the even counts of fragments.
  template <int Least, int Most, typename Body>
  __device__ __forceinline__ static void with_width(int rows, const Body& body) {
    if constexpr (Least == Most) {
      body.template operator()<Least>();
    } else {
      constexpr int kMiddle = (Least + Most) / 4 * 2;
      if (rows > 8 * kMiddle) return with_width<kMiddle + 2, Most>(rows, body);
      with_width<Least, kMiddle>(rows, body);
    }
  }

  // Keeps the compiler from making operands any later, such as between two wgmma.
  template <int Count>
  __device__ static void pin_operands(uint32_t (&operands)[Count][4]) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) asm volatile("" : "+r"(operands[i / 4][i % 4]));
  }

  __device__ void await_stage() { shared_.full[at_.stage].wait(at_.parity); }

  // Every lane arrives for itself, since each may have read the stage's scales or packed weights.
  __device__ void release(int stage) const { shared_.empty[stage].arrive(); }

  // The places are carried along: working them out anew would delay each step's first product.
  __device__ void advance() {
    at_.advance();
    const int units = (at_.stage == 0 ? 1 - Config::stages : 1) * (Config::stage_bytes / 16);
    block_ += 16 * units;
    weights_ = weights_ + 16 * units;
    tokens_ = tokens_ + 16 * units;
  }

  // Loads from this warp's packed block.
  __device__ auto reader() const {
    return [block = block_](auto kind, int offset) {
      return *static_cast<const decltype(kind)*>(__cvta_shared_to_generic(block + offset));
    };
  }

  // For a warpgroup whose slabs lie past the end of the matrix.
  __device__ void skip(int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step, advance()) {
      await_stage();
      release(at_.stage);
    }
  }

  // If a step has several blocks of scales, it takes the columns of one.
  template <int Count>
  __device__ void issue_tile(Fragment (&sums)[Count], int tile, bool keep, int block = 0) const {
    constexpr int kBytes = kStepBytes / Config::step_blocks;
    const Operand a = weights_ + tile * (Config::weight_bytes / 2) + block * kBytes;
    const Operand b = tokens_ + block * kBytes;
#pragma unroll
    for (int at = 0; at < kBytes; at += kSliceBytes)
      hopper::Wgmma<Config::rows, Count>::issue(sums, a + at, b + at, keep || at > 0);
  }

  template <int Count>
  __device__ void finish(Fragment (&first)[Count], Fragment (&second)[Count], int stage) {
    hopper::wgmma_wait<0>();
    hopper::pin(first);
    hopper::pin(second);
    release(stage);
  }

  template <int Count>
  __device__ __forceinline__ void multiply_plain(Fragment (&first)[Count],
                                                 Fragment (&second)[Count], int steps) {
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, advance()) {
      await_stage();
      hopper::wgmma_begin();
      issue_tile(first, 0, step > 0);
      issue_tile(second, 1, step > 0);
      hopper::wgmma_commit();
      hopper::wgmma_wait<1>();
      if (step > 0) release(previous);
      previous = at_.stage;
    }
    finish(first, second, previous);
  }

  // One tile's part of a run, as the operands of two instructions.
  __device__ static void widen(uint32_t (&operands)[2][4], const Run& run, int tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t pairs[4];
      Config::widen(run, 2 * tile + half, pairs);
#pragma unroll
      for (int p = 0; p < 4; ++p) operands[p / 2][p % 2 * 2 + half] = pairs[p];
    }
    pin_operands(operands);
  }

  // One tile's weights are widened while the other's are multiplied. Each step ends with nothing
  // under way, since ptxas would otherwise make every wgmma wait for the one before it.
  template <int Count>
  __device__ __forceinline__ void multiply_packed(Fragment (&first)[Count],
                                                  Fragment (&second)[Count], const Packing& packing,
                                                  int steps) {
    using Wgmma = hopper::WgmmaFromRegisters<Config::rows, Count>;
    await_stage();
    Run run = read_run<Config::format>(packing, 0, reader());
    uint32_t operands[2][2][4];
    widen(operands[0], run, 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = at_.stage;
      const Operand panels = tokens_;
#pragma unroll
      for (int i = 0; i < Config::runs; ++i) {
        const Operand b = panels + (i / 2 * Config::panel_bytes + i % 2 * 2 * kSliceBytes);
        const auto issue = [&](Fragment(&sums)[Count], int tile) {
          hopper::wgmma_begin();
          Wgmma::issue(sums, operands[tile][0], b, step > 0 || i > 0);
          Wgmma::issue(sums, operands[tile][1], b + kSliceBytes, true);
          hopper::wgmma_commit();
        };
        issue(first, 0);
        if (i + 1 == Config::runs) {
          advance();
          if (step + 1 < steps) await_stage();
        }
        // After the last step this reads what the stage happens to hold, and drops it.
        const Run next = read_run<Config::format>(packing, (i + 1) % Config::runs, reader());
        if (i > 0) hopper::wgmma_wait<1>();
        widen(operands[1], run, 1);
        issue(second, 1);
        hopper::wgmma_wait<1>();
        run = next;
        widen(operands[0], run, 0);
      }
      finish(first, second, stage);
    }
  }

  // One tile of a step of packed weights, as E4M3 operands.
  __device__ void convert(uint32_t (&operands)[kRunsPerStep][4], int tile) const {
    const Packed<4> scales = Config::read_step_scales(tile, reader());
#pragma unroll
    for (int i = 0; i < kRunsPerStep; ++i) {
      const Packed<2> words = reader()(Packed<2>{}, words_at(i) + 8 * tile);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Packed<2> bytes = Config::to_fp8(words.word[half], scales.word[i], 2 * tile + half);
        operands[i][half] = bytes.word[0];
        operands[i][2 + half] = bytes.word[1];
      }
    }
    pin_operands(operands);
  }

  // A word for each fragment, with the scales of the lane's two tokens.
  template <int Count>
  __device__ void read_token_scales(uint32_t (&pairs)[Count], int stage) const {
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      const uint2 two = reinterpret_cast<const uint2*>(shared_.scales(stage))[2 * i + in_quad()];
      pairs[i] = two.x;
      pairs[i + 1] = two.y;
    }
  }

  template <int Count>
  __device__ static void scale_tokens(Fragment (&first)[Count], Fragment (&second)[Count],
                                      const uint32_t (&pairs)[Count]) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) {
      const float2 factors = unpack<Element::bf16>(pairs[i / 4]);
      first[i / 4][i % 4] *= i % 2 == 0 ? factors.x : factors.y;
      second[i / 4][i % 4] *= i % 2 == 0 ? factors.x : factors.y;
    }
  }

  // Packed weights as E4M3. The tensor cores keep the sums, which leaves registers for the
  // operands. If the rows have scales for each step, the sums change their units between steps.
  // Dividing powers of two is subtracting their bits.
  template <int Count>
  __device__ __forceinline__ void multiply_converted(Fragment (&first)[Count],
                                                     Fragment (&second)[Count], int steps,
                                                     bool step_scales) {
    uint32_t operands[2][kRunsPerStep][4];
    const auto issue = [&](Fragment(&sums)[Count], int tile, bool keep) {
      hopper::wgmma_begin();
#pragma unroll
      for (int i = 0; i < kRunsPerStep; ++i) {
        hopper::WgmmaFromRegisters<Element::fp8, Count>::issue(
            sums, operands[tile][i], tokens_ + i * kSliceBytes, keep || i > 0);
      }
      hopper::wgmma_commit();
    };
    await_stage();
    convert(operands[0], 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = at_.stage;
      const bool last = step + 1 == steps;
      const auto read_stage = reader();
      issue(first, 0, step > 0);
      convert(operands[1], 1);
      issue(second, 1, step > 0);
      advance();
      if (!last) await_stage();
      hopper::wgmma_wait<1>();
      convert(operands[0], 0);
      float row_ratios[4];
      if constexpr (Config::scales_steps) {
        const auto own = Config::read_units(read_stage);
        const auto next = Config::read_units(reader());
#pragma unroll
        for (int row = 0; row < 4; ++row)
          row_ratios[row] = Config::unit_ratio(own, next, row, last);
      }
      hopper::wgmma_wait<0>();
      hopper::pin(first);
      hopper::pin(second);

      if constexpr (Config::scales_steps) {
#pragma unroll
        for (int i = 0; i < 4 * Count; ++i) {
          first[i / 4][i % 4] *= row_ratios[i % 4 / 2];
          second[i / 4][i % 4] *= row_ratios[2 + i % 4 / 2];
        }
      }
      if (step_scales || last) {
        uint32_t ratios[Count];
        uint32_t next[Count];
        read_token_scales(ratios, stage);
        read_token_scales(next, last ? stage : at_.stage);
#pragma unroll
        for (int i = 0; i < Count; ++i) ratios[i] += last ? 0 : 0x3f803f80 - next[i];
        scale_tokens(first, second, ratios);
      }
      release(stage);
    }
  }

  // Each block's products are scaled and added in FP32, a tile at a time, while the other warpgroup
  // has the tensor cores. All else is done while this warpgroup's own products are under way.
  template <bool StepScales, int Count>
  __device__ __forceinline__ void multiply_fp8(Fragment (&first)[Count], Fragment (&second)[Count],
                                               const ExpertMatrix& matrix, const Job& job) {
    const int blocks = Config::blocks_along_k(matrix);
    __builtin_assume(blocks > 0);
    BlockScales<Config> block_scales(matrix, job.expert, min(job.slab + warp_, matrix.slabs - 1));
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) first[i / 4][i % 4] = second[i / 4][i % 4] = 0;
    await_stage();

    int stage = 0;
#pragma unroll 1
    for (int left = blocks; left > 0; --left) {
      const int block = unsigned(blocks - left) % Config::step_blocks;  // within its step
      const uint2 words = reinterpret_cast<const uint2*>(
          shared_.scales(at_.stage) + Config::tokens / 2)[block * kTileSlabs + warp_];
      uint32_t pairs[Count];
      if (StepScales) read_token_scales(pairs, at_.stage);
      float2 of_tiles;
      StepFactors<Count> step_factors;
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        Fragment products[Count];
        hopper::wgmma_begin();
        issue_tile(products, tile, false, block);
        hopper::wgmma_commit();

        if (tile == 0) {
          const int previous = stage;
          stage = at_.stage;
          of_tiles = block_scales.next(words);
          if (StepScales) step_factors.set(pairs, of_tiles.x);
          if (block == 0 && left < blocks) release(previous);
        } else if (block + 1 == Config::step_blocks || left == 1) {
          advance();
          if (left > 1) await_stage();
        }
        const float of_weights = tile == 0 ? of_tiles.x : of_tiles.y;
        hopper::wgmma_wait<0>();
        hopper::pin(products);
        auto& sums = tile == 0 ? first : second;
#pragma unroll
        for (int i = 0; i < Count; ++i) {
          const float2 factors =
              StepScales ? step_factors.of(i, tile) : float2{of_weights, of_weights};
          sums[i][0] += factors.x * products[i][0];
          sums[i][2] += factors.x * products[i][2];
          sums[i][1] += factors.y * products[i][1];
          sums[i][3] += factors.y * products[i][3];
        }
        hopper::pin(sums);
      }
    }
    if constexpr (!StepScales) {  // the sums are still in units of x's scales
      uint32_t pairs[Count];
      read_token_scales(pairs, stage);
      scale_tokens(first, second, pairs);
    }
    release(stage);
  }

  Shared<Config>& shared_;
  Cursor<Config::stages> at_;
  int warp_;
  uint32_t block_;  // of packed weights
  Operand weights_;
  Operand tokens_;
};

}  // namespace cubinet::kernels::experts
