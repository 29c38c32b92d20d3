// NVFP4 weights: E2M1, with an E4M3 scale for each 16 columns and an FP32 scale for each matrix.
// Packing makes the last a scale of each row, so gates and ups may differ in it.
//
// A lane has a word of scales for each tile of each run. Its lower half is for the first 16
// columns, and in each half the upper row comes first.
#pragma once

#include "e2m1.cuh"
#include "e4m3.cuh"
#include "packer.cuh"

namespace cubinet::kernels::experts {

template <ExpertFormat Format>
struct Nvfp4 : Traits<Format>, PackedRowScales {
  static constexpr int kGroup = 16;
  static constexpr int most_scale_bytes = kRunsPerStep * kSlabRows * kRunColumns / kGroup;

 protected:
  // The bits of the row's largest scale.
  __device__ static uint32_t top_scale(const RowPacker& row) {
    return row.top_scale([&](int column) { return row.scale<uint8_t>(column) % 128; },
                         [&](int column) { return row.value(column) % 8 == 0; });
  }

  __device__ static void write_row_scale(const RowPacker& row, uint32_t top, float factor) {
    row.write_row_scale(top == kE4m3Nan ? NAN : row.global_scale(row.index / 2) * factor);
  }

  // The packed scales have no sign and no zero, so the weights take those over.
  __device__ static float size_at(const RowPacker& row, int column) {
    return column < row.matrix.k ? from_e4m3(row.scale<uint8_t>(column) % 128) : 0;
  }
  __device__ static uint32_t code_at(const RowPacker& row, int column) {
    const uint32_t scale = row.scale<uint8_t>(column);
    return scale % 128 == 0 ? 0 : row.value(column) ^ scale / 128 * 8;
  }

  // The exponent and three bits of mantissa, counted so that 1 has the exponent `bias`.
  __device__ static uint32_t byte_of(float size, int bias) {
    return (__float_as_uint(size) >> 20) - ((127 - bias) << 3);
  }
};

// A scale's byte is a normal number with five bits of exponent. It lies in its word where a factor
// needs it, or a byte further round. The products are exact, and 2^7 times too small.
template <ExpertFormat Format>
struct Nvfp4Wide : Nvfp4<Format> {
  using Base = Nvfp4<Format>;
  using Base::wide;
  static constexpr int adjacent = 2;

  __device__ static void pack_row(const RowPacker& row) {
    Base::write_row_scale(row, Base::top_scale(row), 0x1p7F);
    row.for_each_run([&](const RunPlace& run) {
      row.write_word<Nvfp4Wide>(run, [&](int i, int column) {
        return E2m1Pairs<wide>::placed(i, Base::code_at(row, column));
      });
      if (in_quad() != 0) return;
      uint32_t bytes = 0;
      for (int group = 0; group < 2; ++group) {
        const float size = Base::size_at(row, run.start + Base::kGroup * group);
        if (size != 0) bytes |= Base::byte_of(size, kBias) << (16 * group + 8 * (row.index % 2));
      }
      // The same lane packs a tile's upper row, and then its lower.
      auto& word = reinterpret_cast<uint32_t*>(run.block + scales_at(run.index))[row.index / 2];
      word = (row.index % 2 == 0 ? 0 : word) | __funnelshift_l(bytes, bytes, kPlace);
    });
  }

  template <typename Read>
  __device__ static void read_scales(Run& run, const Packing&, int index, const Read& read) {
    run.scales = read(Packed<2>{}, scales_at(index));
  }

  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    const uint32_t bytes = run.scales.word[row / 2];
    const uint32_t scales = insert(__funnelshift_r(bytes, bytes, row % 2 * 8), 0x00ff00ff << kPlace,
                                   wide == Element::fp16 ? 0 : 0x70007000);
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      pairs[p] = as_word<wide>(
          __hmul2(E2m1Pairs<wide>::pair(run.words.word[row], p), spread_half<wide>(scales, p / 2)));
    }
  }

 private:
  static constexpr int kBias = 22;  // which gives 448 the highest finite exponent
  static constexpr int kPlace = wide == Element::fp16 ? 7 : 4;

  __device__ static int scales_at(int run) {
    return 64 * run + 8 * quad() - Base::most_scale_bytes;
  }
};

template <>
struct Kind<ExpertFormat::nvfp4_bf16> : Nvfp4Wide<ExpertFormat::nvfp4_bf16> {};

template <>
struct Kind<ExpertFormat::nvfp4_fp16> : Nvfp4Wide<ExpertFormat::nvfp4_fp16> {};

// A weight's magnitude picks an entry in its group's table of E4M3: 0, 1, 1.5, 0.5, 2, 3, 4 and 6
// times the scale. The multiples of 1.5 are rounded, and all follow from the first. A scale's byte
// is E4M3, and its top bit says that 1.5 times the scale lies five codes higher, and not four.
template <>
struct Kind<ExpertFormat::nvfp4_fp8> : Nvfp4<ExpertFormat::nvfp4_fp8> {
  static constexpr int adjacent = 4;
  static constexpr bool widens_small = false;
  static constexpr float widened_unit = 0x1p24F;

  __device__ static void pack_row(const RowPacker& row) {
    // Between these, every entry of a table is a normal number.
    constexpr float kLowest = 0x1p-5F;
    constexpr int kTopExponent = 5;
    const uint32_t top = top_scale(row);
    const int raise = top == 0 ? 0 : kTopExponent - ilogbf(from_e4m3(top));
    const auto raised = [&](int column) {
      return ldexpf(fminf(size_at(row, column), from_e4m3(top)), raise);
    };
    write_row_scale(row, top, ldexpf(1, -raise));
    row.for_each_run([&](const RunPlace& run) {
      row.write_word<Kind>(run, [&](int i, int column) {
        const uint32_t code = code_at(row, column);
        const uint32_t magnitude =
            E2m1Entries::shrink(code % 8, fminf(raised(column) / kLowest, 1));
        return E2m1Entries::placed(i, 0x76542130 >> 4 * magnitude & 7, code / 8);
      });
      if (in_quad() >= 2) return;
      const uint32_t scale = byte_of(fmaxf(raised(run.start + kGroup * in_quad()), kLowest), 7);
      const bool is_far = scale % 8 >= 1 && scale % 8 <= 5;
      run.block[scales_at(row.index / 2) + 4 * run.index + 2 * in_quad() + row.index % 2] =
          scale | (is_far ? 0x80 : 0);
    });
  }

  template <typename Read>
  __device__ static Packed<4> read_step_scales(int tile, const Read& read) {
    return read(Packed<4>{}, scales_at(tile));
  }

  template <typename Read>
  __device__ static void read_scales(Run& run, const Packing&, int index, const Read& read) {
    run.scales = {read_step_scales(0, read).word[index], read_step_scales(1, read).word[index]};
  }

  __device__ static Packed<2> to_fp8(uint32_t word, uint32_t scales, int row) {
    const uint32_t ones = scales & 0x7f7f7f7f;
    const uint32_t one_and_halves = ones + 0x04040404 + (scales >> 7 & 0x01010101);
    Packed<2> bytes;
#pragma unroll
    for (int group = 0; group < 2; ++group) {
      const uint32_t both = permute(ones, one_and_halves, 0x4040 + 0x1111 * (2 * group + row % 2));
      const uint32_t magnitudes =
          E2m1Entries::look_up(word, group, both * 256 - 0x08000000, both + 0x10100808);
      bytes.word[group] = E2m1Entries::with_signs(word, group, magnitudes);
    }
    return bytes;
  }

  // This rounds nothing, and one table serves all scales.
  __device__ static void widen(const Run& run, int row, uint32_t (&pairs)[4]) {
    const uint32_t word = run.words.word[row];
    const uint32_t bytes = run.scales.word[row / 2];
    const uint32_t scales = insert(row % 2 == 0 ? bytes << 4 : bytes >> 4, 0x07f007f0, 0x70007000);
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      pairs[p] = as_word<wide>(__hmul2(E2m1Entries::pair(word, p, 0x10302000, 0xc0806040),
                                       spread_half<wide>(scales, p / 2)));
    }
  }

 private:
  __device__ static int scales_at(int tile) { return 128 * tile + 16 * quad() - most_scale_bytes; }
};

}  // namespace cubinet::kernels::experts
