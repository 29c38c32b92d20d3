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
    if (job.slab + warp_ / 4 * 4 >= matrix.slabs) return skip(is_rehearsal(job) ? 0 : steps);
    with_width<Config::least_fragments, Config::fragments>(
        job.rows, [&]<int Count>() __attribute__((always_inline)) {
          auto& first = reinterpret_cast<Fragment(&)[Count]>(sums[0]);
          auto& second = reinterpret_cast<Fragment(&)[Count]>(sums[1]);
          if constexpr (Config::scale_arrays) {
            static_assert(Config::native && Config::fp8_rows);
            if (is_down) return multiply_fp8<true>(first, second, matrix, job);
            multiply_fp8<false>(first, second, matrix, job);
          } else if constexpr (Config::packed) {
            multiply_packed(first, second, matrix.packing, steps, is_down);
          } else {
            static_assert(Config::native);
            multiply_plain(first, second, steps);
          }
        });
  }

 private:
  using Operand = hopper::Operand;
  static constexpr int kSliceBytes = 32;  // of a step, that an instruction takes

  // Bisects the counts of fragments, which are even or 1.
  template <int Least, int Most, typename Body>
  __device__ __forceinline__ static void with_width(int rows, const Body& body) {
    if constexpr (Least == Most) {
      body.template operator()<Least>();
    } else {
      constexpr int kMiddle = Least == 1 && Most == 2 ? 1 : (Least + Most + 1) / 4 * 2;
      if (rows > 8 * kMiddle) return with_width<kMiddle / 2 * 2 + 2, Most>(rows, body);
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

  // A slice is the columns that one instruction takes.
  static constexpr int kRunSlices = Config::fp8_rows ? 1 : 2;
  static constexpr int kSlices = Config::runs * kRunSlices;  // in a step
  using SliceOperands = uint32_t[2][4];                      // of both tiles

  __device__ Run read(const Packing& packing, int index) const {
    if constexpr (Config::fp8_rows) {
      return {.words = reader()(Packed<4>{}, words_at(index)),
              .scales = {Config::read_step_scales(0, reader()).word[index],
                         Config::read_step_scales(1, reader()).word[index]}};
    } else {
      return read_run<Config::format>(packing, index, reader());
    }
  }

  __device__ static void widen(SliceOperands& operands, const Run& run, int slice) {
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      uint32_t words[2 * kRunSlices];
      if constexpr (Config::fp8_rows) {
        const Packed<2> bytes = Config::to_fp8(run.words.word[row], run.scales.word[row / 2], row);
        words[0] = bytes.word[0], words[1] = bytes.word[1];
      } else {
        Config::widen(run, row, words);
      }
      operands[row / 2][row % 2] = words[2 * slice];
      operands[row / 2][2 + row % 2] = words[2 * slice + 1];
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
      if (i + 1 < Count) pairs[i + 1] = two.y;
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

  // Each slice is widened while those before it are multiplied. A step ends with nothing under way,
  // since ptxas would otherwise make every wgmma wait for the one before it.
  //
  // The tensor cores keep the sums, which leaves registers for the operands. If FP8 rows have
  // scales for each step, the sums change their units between steps. Dividing powers of two is
  // subtracting their bits.
  template <int Count>
  __device__ __forceinline__ void multiply_packed(Fragment (&first)[Count],
                                                  Fragment (&second)[Count], const Packing& packing,
                                                  int steps, bool is_down) {
    using Wgmma = hopper::WgmmaFromRegisters<Config::rows, Count>;
    constexpr int kOtherRegisters = 44;
    constexpr int kHeld = 9 * Count + 4 * 8 + kOtherRegisters <= Config::consumer_registers ? 4 : 2;
    SliceOperands operands[kHeld];
    await_stage();
    Run run = read(packing, 0);
    widen(operands[0], run, 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = at_.stage;
      const bool last = step + 1 == steps;
      const auto read_stage = reader();
#pragma unroll
      for (int i = 0; i < kSlices; ++i) {
        const int next = (i + 1) % kSlices;
        if (next != 0 && next % kRunSlices == 0) run = read(packing, next / kRunSlices);
        const int at = i * kSliceBytes;
        const Operand b = tokens_ + (at / kStepBytes * Config::panel_bytes + at % kStepBytes);
        hopper::wgmma_begin();
        Wgmma::issue(first, operands[i % kHeld][0], b, step > 0 || i > 0);
        Wgmma::issue(second, operands[i % kHeld][1], b, step > 0 || i > 0);
        hopper::wgmma_commit();
        if (next == 0) {
          advance();
          if (!last) await_stage();
          run = read(packing, 0);  // after the last step, whatever the stage happens to hold
        }
        if (i + 1 >= kHeld) hopper::wgmma_wait<kHeld - 1>();
        widen(operands[next % kHeld], run, next % kRunSlices);
      }

      float row_ratios[4];
      if constexpr (Config::scales_steps) {
        const auto own = Config::read_units(read_stage);
        const auto next = Config::read_units(reader());
#pragma unroll
        for (int row = 0; row < 4; ++row)
          row_ratios[row] = Config::unit_ratio(own, next, row, last);
      }
      if (Config::fp8_rows && (is_down || last)) {
        uint32_t ratios[Count];
        uint32_t next[Count];
        read_token_scales(ratios, stage);
        read_token_scales(next, last ? Config::stages : at_.stage);
#pragma unroll
        for (int i = 0; i < Count; ++i) ratios[i] += kUnitScales - next[i];
        finish(first, second, stage);
        scale_tokens(first, second, ratios);
      } else {
        finish(first, second, stage);
      }
      if constexpr (Config::scales_steps) {
#pragma unroll
        for (int i = 0; i < 4 * Count; ++i) {
          first[i / 4][i % 4] *= row_ratios[i % 4 / 2];
          second[i / 4][i % 4] *= row_ratios[2 + i % 4 / 2];
        }
      }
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
