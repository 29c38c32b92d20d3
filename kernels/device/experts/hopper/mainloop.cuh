// A consumer warp's walk along K for one tile. The tile's tokens, in units of 16, decide the width
// of the instructions, so an expert with few rows costs few products.
#pragma once

#include "../four_bit.cuh"
#include "config.cuh"
#include "wgmma.cuh"

namespace cubinet::kernels::experts {

template <typename Config>
class Mainloop {
 public:
  using Sums = Fragment[2][Config::fragments];

  __device__ Mainloop(Shared<Config>& shared, int warp)
      : shared_(shared), warp_(warp), stage_(shared.weights(0)) {}

  __device__ void multiply(Sums& sums, const ExpertMatrix& matrix, const Job& job) {
    const int steps = matrix.steps;
    __builtin_assume(steps > 0);
    if (job.slab + warp_ / 4 * 4 >= matrix.slabs) return skip(steps);
    with_width<2>(job.rows, [&]<int Count>() {
      auto& first = reinterpret_cast<Fragment(&)[Count]>(sums[0]);
      auto& second = reinterpret_cast<Fragment(&)[Count]>(sums[1]);
      if constexpr (Config::fp8_rows) {
        multiply_scaled(first, second, matrix, job, steps);
      } else if constexpr (Config::packed) {
        multiply_packed(first, second, matrix.packing, steps);
      } else {
        multiply_plain(first, second, steps);
      }
    });
  }

 private:
  using Operand = hopper::Operand;
  static constexpr int kSliceBytes = 32;  // of a step, that an instruction takes

  template <int Count, typename Body>
  __device__ static void with_width(int rows, const Body& body) {
    if constexpr (Count < Config::fragments) {
      if (rows > 8 * Count) return with_width<Count + 2>(rows, body);
    }
    body.template operator()<Count>();
  }

  // Keeps the compiler from making operands any later, such as between two wgmma.
  template <int Count>
  __device__ static void pin_operands(uint32_t (&operands)[Count][4]) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) asm volatile("" : "+r"(operands[i / 4][i % 4]));
  }

  __device__ void await_stage() { shared_.full[at_.stage].wait(at_.parity); }

  // Lanes that read the stage themselves have all got their data once the warp has passed a wgmma.
  __device__ void release(int stage) const {
    __syncwarp();
    if (lane() == 0) shared_.empty[stage].arrive();
  }

  __device__ void advance() {
    at_.advance();
    stage_ += (at_.stage == 0 ? 1 - Config::stages : 1) * Config::stage_bytes;
  }

  __device__ Operand tokens() const { return Operand(stage_ + Config::weight_bytes); }
  __device__ Operand weights(int tile) const {
    return Operand(stage_ + (2 * tile + warp_ / 4) * (Config::weight_bytes / 4));
  }
  // Loads from this warp's packed block.
  __device__ auto reader() const {
    return [block = stage_ + warp_ * Config::slab_bytes](auto kind, int offset) {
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

  template <int Count>
  __device__ void issue_tile(Fragment (&sums)[Count], int tile, bool keep) const {
    const Operand a = weights(tile);
    const Operand b = tokens();
#pragma unroll
    for (int at = 0; at < kStepBytes; at += kSliceBytes)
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
  __device__ void multiply_plain(Fragment (&first)[Count], Fragment (&second)[Count], int steps) {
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
      to_wide<Config::format>(run, 2 * tile + half, pairs);
#pragma unroll
      for (int p = 0; p < 4; ++p) operands[p / 2][p % 2 * 2 + half] = pairs[p];
    }
    pin_operands(operands);
  }

  // One tile's weights are widened while the other's are multiplied. Each step ends with nothing
  // under way, since ptxas would otherwise make every wgmma wait for the one before it.
  template <int Count>
  __device__ void multiply_packed(Fragment (&first)[Count], Fragment (&second)[Count],
                                  const Packing& packing, int steps) {
    using Wgmma = hopper::WgmmaFromRegisters<Config::rows, Count>;
    await_stage();
    Run run = read_run<Config::format>(packing, 0, reader());
    uint32_t operands[2][2][4];
    widen(operands[0], run, 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = at_.stage;
      const Operand panels = tokens();
#pragma unroll
      for (int i = 0; i < kRunsPerStep; ++i) {
        const Operand b = panels + (i / 2 * Config::panel_bytes + i % 2 * 2 * kSliceBytes);
        const auto issue = [&](Fragment(&sums)[Count], int tile) {
          hopper::wgmma_begin();
          Wgmma::issue(sums, operands[tile][0], b, step > 0 || i > 0);
          Wgmma::issue(sums, operands[tile][1], b + kSliceBytes, true);
          hopper::wgmma_commit();
        };
        issue(first, 0);
        if (i + 1 == kRunsPerStep) {
          advance();
          if (step + 1 < steps) await_stage();
        }
        // After the last step this reads what the stage happens to hold, and drops it.
        const Run next = read_run<Config::format>(packing, (i + 1) % kRunsPerStep, reader());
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

  // One tile of a step of MXFP4, as E4M3 operands.
  __device__ void convert(uint32_t (&operands)[kRunsPerStep][4], int tile) const {
    const Packed<4> scales = reader()(Packed<4>{}, kBlockValueBytes + 16 * quad());
#pragma unroll
    for (int i = 0; i < kRunsPerStep; ++i) {
      const Packed<2> words = reader()(Packed<2>{}, words_at(i) + 8 * tile);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Packed<2> bytes = to_fp8(words.word[half], scales.word[i], 2 * tile + half);
        operands[i][half] = bytes.word[0];
        operands[i][2 + half] = bytes.word[1];
      }
    }
  }

  // Each step's products are scaled and added in FP32, a tile at a time, while the other warpgroup
  // has the tensor cores. All else is done while this warpgroup's own products are under way.
  template <int Count>
  __device__ void multiply_scaled(Fragment (&first)[Count], Fragment (&second)[Count],
                                  const ExpertMatrix& matrix, const Job& job, int steps) {
    // The byte that holds each tile's next UE8M0 scale, in bits 0 and 8.
    uint32_t places = 0;
    if (Config::weights == Element::fp8 && matrix.byte_scales) {
      const int slab = min(job.slab + warp_, matrix.slabs - 1);
      places = block_scales_at(matrix, job.expert, slab, 0) % 4 +
               block_scales_at(matrix, job.expert, slab, 1) % 4 * 256;
    }
    const bool in_blocks = matrix.scaling == Scaling::blocks;
    const bool in_bytes = matrix.byte_scales;
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) first[i / 4][i % 4] = second[i / 4][i % 4] = 0;
    uint32_t operands[2][kRunsPerStep][4];
    await_stage();
    if constexpr (Config::packed) convert(operands[0], 0);

#pragma unroll 1
    for (int left = steps; left > 0; --left, places = (places + 0x0101) & 0x0303) {
      const int stage = at_.stage;
      const float* scales = shared_.scales(stage);
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        Fragment products[Count];
        hopper::wgmma_begin();
        if constexpr (Config::packed) {
#pragma unroll
          for (int i = 0; i < kRunsPerStep; ++i) {
            hopper::WgmmaFromRegisters<Element::fp8, Count>::issue(
                products, operands[tile][i], tokens() + i * kSliceBytes, i > 0);
          }
        } else {
          issue_tile(products, tile, false);
        }
        hopper::wgmma_commit();

        float of_weights = 1;
        if constexpr (!Config::packed) {
          const float word = scales[Config::tokens + 2 * warp_ + tile];
          const uint32_t byte = permute(__float_as_uint(word), 0, 0x4440 | (places >> 8 * tile & 3));
          of_weights = !in_blocks ? 1 : in_bytes ? from_ue8m0(byte) : word;
        }
        float4 factors[Count / 2];
        const auto read_factors = [&](int from, int to) {
#pragma unroll
          for (int i = from; i < to; ++i) {
            const float4 read = reinterpret_cast<const float4*>(scales)[4 * i + in_quad()];
            factors[i] = {read.x * of_weights, read.y * of_weights, read.z * of_weights,
                          read.w * of_weights};
          }
        };
        // As many as there are registers for.
        constexpr int kSpare = Config::consumer_registers - 12 * Count - (Config::packed ? 56 : 20);
        constexpr int kEarly = kSpare < 0 ? 0 : kSpare / 4 < Count / 2 ? kSpare / 4 : Count / 2;
        read_factors(0, kEarly);
#pragma unroll
        for (int i = 0; i < kEarly; ++i) {
          asm volatile("" : "+f"(factors[i].x), "+f"(factors[i].y), "+f"(factors[i].z), "+f"(factors[i].w));
        }
        if (tile == 1) {
          advance();
          if (left > 1) await_stage();
        }
        // After the last step this converts what the stage happens to hold, and drops it.
        if constexpr (Config::packed) {
          convert(operands[1 - tile], 1 - tile);
          pin_operands(operands[1 - tile]);
        }
        hopper::wgmma_wait<0>();
        hopper::pin(products);
        read_factors(kEarly, Count / 2);
        auto& sums = tile == 0 ? first : second;
#pragma unroll
        for (int i = 0; i < 4 * Count; ++i) {
          const float4& four = factors[i / 8];
          const float factor = i / 4 % 2 == 0 ? (i % 2 == 0 ? four.x : four.y)
                                              : (i % 2 == 0 ? four.z : four.w);
          sums[i / 4][i % 4] += factor * products[i / 4][i % 4];
        }
        hopper::pin(sums);
      }
      release(stage);
    }
  }

  Shared<Config>& shared_;
  Cursor<Config::stages> at_;
  int warp_;
  uint32_t stage_;  // its address, which is carried along so that no step has to work it out
};

}  // namespace cubinet::kernels::experts
