// One step of a slab on mma.sync, for any GPU from 8.0. The weights go from memory straight into
// registers, and are widened there, so the rows keep their 16 bits whatever the format.
//
// K is taken in whichever order gives the widest loads of weights. The rows follow that order.
#pragma once

#include "formats/all.cuh"
#include "mma.cuh"

namespace cubinet::kernels::experts {

// A lane's part of one step of its quad's token: two words for each instruction.
template <ExpertFormat Format>
struct TokenStep {
  using Kind = experts::Kind<Format>;
  static constexpr int kWords = Kind::step / 8;
  static_assert(Kind::adjacent <= 16, "a lane's neighbouring columns take one load, or two");

  // `row` is where the step starts, and `left` how many columns follow; the rest become zeros.
  __device__ void load(const uint16_t* row, int left) {
    load<Kind::adjacent>(row, left, []<int Words>(Packed<Words>, const uint16_t* source) {
      return kernels::load<Words>(source);
    });
  }

  // The row has `Adjacent` of the lane's columns side by side. `read` loads a Packed<N>.
  template <int Adjacent, typename Read>
  __device__ void load(const uint16_t* row, int left, const Read& read) {
    constexpr int kWidth = Adjacent < 8 ? Adjacent / 2 : 4;  // of a load, in words
#pragma unroll
    for (int i = 0; i < kWords / kWidth; ++i) {
      const int column = Adjacent == 16 ? i / 2 * 64 + 16 * in_quad() + i % 2 * 8
                                        : (4 * i + in_quad()) * 2 * kWidth;
      // Packed matrices end with a whole run.
      const bool inside = (Kind::packed ? i * kWidth / 4 * kRunColumns : column) < left;
      const Packed<kWidth> part = inside ? read(Packed<kWidth>{}, row + column) : Packed<kWidth>{};
#pragma unroll
      for (int w = 0; w < kWidth; ++w) words[i * kWidth + w] = part.word[w];
    }
  }

  __device__ uint32_t operand(int index) const {
    if constexpr (!Kind::widens_small) return words[index];
    const auto factor = __float2bfloat162_rn(kHalfOfFp8Shift);
    return as_word<Element::bf16>(__hmul2(as_pair<Element::bf16>(words[index]), factor));
  }

  uint32_t words[kWords];
};

// Where a lane finds one step of a slab. Moving on costs far less than finding the next step anew.
template <ExpertFormat Format>
struct SlabCursor {
  using Kind = experts::Kind<Format>;
  static constexpr int kWords = Kind::adjacent * Kind::bits / 32;  // in a load of unpacked weights

  __device__ SlabCursor(const ExpertMatrix& matrix, int expert, int slab, int step) : step(step) {
    if constexpr (Kind::packed) {
      values = block_of(matrix, expert, slab, step);
    } else {
      values = matrix.values + expert * matrix.expert_bytes + offset() +
               int64_t{row_of(matrix, slab, quad(), 0)} * pitch(matrix);
    }
    if constexpr (Kind::scale_arrays) {
      // Naming the quad hides from ptxas that all lanes load one scale. It would otherwise wait for
      // the load at once, to free its register. Blocks of 32 need those registers, and get no wait.
      const int of_quad = Kind::step_blocks < 4 ? quad() : 0;
      for (int tile = 0; tile < 2; ++tile)
        scales[tile] = Kind::block_scales_at(matrix, expert, slab, tile, of_quad);
    }
  }

  __device__ void advance(const ExpertMatrix& matrix) {
    values += Kind::packed ? matrix.packing.block_bytes : kStepBytes;
    ++step;
  }

  // Of unpacked weights, in bytes.
  __device__ static int pitch(const ExpertMatrix& matrix) { return matrix.k * (Kind::bits / 8); }
  __device__ int offset() const { return step * kStepBytes + 4 * kWords * in_quad(); }

  const char* values;  // the block's first run, or the lane's part of its first row
  int step;
  int scales[2];  // where each tile's start, if they lie apart
};

// A lane's part of one step of a slab.
template <ExpertFormat Format>
class SlabStep {
 public:
  using Kind = experts::Kind<Format>;

  __device__ void load(const ExpertMatrix& matrix, int expert, int slab, int step) {
    load(matrix, {matrix, expert, slab, step});
  }

  __device__ void load(const ExpertMatrix& matrix, const SlabCursor<Format>& at) {
    if constexpr (Kind::packed) {
      const auto* block = static_cast<const char*>(__builtin_assume_aligned(at.values, 16));
      const auto read = [&](auto kind, int offset) {
        return *reinterpret_cast<const decltype(kind)*>(block + offset);
      };
      // In this order and form, the compiler merges the scales' loads, and the runs' addresses.
#pragma unroll
      for (int i = 0; i < Kind::runs; ++i) Kind::read_scales(runs_[i], matrix.packing, i, read);
      const char* words = block + words_at(0);
#pragma unroll
      for (int i = 0; i < Kind::runs; ++i) {
        runs_[i].words = load_past_l1<4>(words + i * Kind::bits / 4 * kRunBytes);
        if (Kind::bits == 8) runs_[i].more_words = load_past_l1<4>(words + (2 * i + 1) * kRunBytes);
      }
    } else {
      constexpr int kWords = SlabCursor<Format>::kWords;
      const int pitch = at.pitch(matrix);
#pragma unroll
      for (int row = 0; row < 4; ++row) {
        const char* chunk = at.values + int64_t{row_of(matrix, 0, 0, row)} * pitch;
#pragma unroll
        for (int word = 0; word < 8; word += kWords) {
          const Packed<kWords> loaded = at.offset() + 16 * word < pitch
                                            ? load_past_l1<kWords>(chunk + 16 * word)
                                            : Packed<kWords>{};
#pragma unroll
          for (int i = 0; i < kWords; ++i)
            chunks_[row][word / 4].word[word % 4 + i] = loaded.word[i];
        }
      }
    }
    if constexpr (Kind::scale_arrays) {
      if (Kind::has_row_scales(matrix)) return;
      scale_shift_ = Kind::scale_shift(matrix);
#pragma unroll
      for (int i = 0; i < 2 * Kind::step_blocks; ++i) {
        int along = at.step * Kind::step_blocks + i / 2;
        if (i >= 2) along = min(along, Kind::blocks_along_k(matrix) - 1);
        scales_[i / 2][i % 2] = Kind::scale_bits(matrix, at.scales[i % 2] + along);
      }
    }
  }

  // Adds the products with `Count` fragments of tokens to `sums`.
  template <int Count>
  __device__ void multiply(const TokenStep<Format> (&tokens)[Count],
                           Fragment (&sums)[2][Count]) const {
    constexpr float kUnit = Kind::widens_small ? kHalfOfFp8Shift : Kind::widened_unit;
    if constexpr (kUnit != 1) {
#pragma unroll
      for (int block = 0; block < Kind::step_blocks; ++block) {
        Fragment products[2][Count] = {};
        add_products(tokens, products, block);
#pragma unroll
        for (int i = 0; i < 8 * Count; ++i) {
          const int tile = i / 4 % 2;
          const float scale = __uint_as_float(scales_[block][tile] << scale_shift_);
          sums[tile][i / 8][i % 4] += scale * kUnit * products[tile][i / 8][i % 4];
        }
      }
    } else {
      add_products(tokens, sums, 0);
    }
  }

 private:
  // One row's operands for two instructions.
  __device__ void widen(int part, int row, uint32_t (&pairs)[4]) const {
    if constexpr (Kind::packed) {
      Kind::widen(runs_[part], row, pairs);
    } else {
      Kind::widen(chunks_[row], part, pairs);
    }
  }

  template <int Count>
  __device__ void add_products(const TokenStep<Format> (&tokens)[Count], Fragment (&sums)[2][Count],
                               int block) const {
    constexpr int kParts = Kind::runs / Kind::step_blocks;
#pragma unroll
    for (int part = block * kParts; part < (block + 1) * kParts; ++part) {
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        uint32_t upper[4];
        uint32_t lower[4];
        widen(part, 2 * tile, upper);
        widen(part, 2 * tile + 1, lower);
#pragma unroll
        for (int i = 0; i < 2 * Count; ++i) {
          const int p = i / Count * 2;
          const TokenStep<Format>& token = tokens[i % Count];
          mma<Kind::wide>(sums[tile][i % Count], {upper[p], lower[p], upper[p + 1], lower[p + 1]},
                          token.operand(4 * part + p), token.operand(4 * part + p + 1));
        }
      }
    }
  }

  Run runs_[Kind::runs];  // the format uses either these or the chunks
  Packed<4> chunks_[4][2];
  static constexpr uint32_t kOne = 0x3f800000;
  uint32_t scales_[Kind::step_blocks][2] = {{kOne, kOne}};
  int scale_shift_ = 0;
};

}  // namespace cubinet::kernels::experts
