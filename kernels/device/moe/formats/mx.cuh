// The scales of MXFP4 and MXFP8: a power of two for each 32 columns. Packing stores them relative
// to the largest of their row, which is applied to the sums.
#pragma once

#include "packer.cuh"

namespace cubinet::kernels::experts {

template <ExpertFormat Format>
struct MxScales : Traits<Format>, PackedRowScales {
  using Traits<Format>::runs;
  static constexpr int most_scale_bytes = kRunsPerStep * kSlabRows;

  template <typename Read>
  __device__ static void read_scales(Run& run, const Packing&, int index, const Read& read) {
    run.scales.word[0] = read(Packed<1>{}, scales_at(index)).word[0];
  }

 protected:
  static constexpr int kNan = 255;

  // A word, with a byte for each of the lane's rows.
  __device__ static int scales_at(int run) {
    return 4 * runs * quad() + 4 * run - runs * kSlabRows;
  }

  __device__ static int top_exponent(const RowPacker& row) {
    return row.top_scale(
        [&](int column) { return row.scale<uint8_t>(column); },
        [&](int column) {
          return (Traits<Format>::bits == 4 ? row.value(column) % 8 : row.byte(column) % 128) == 0;
        });
  }

  // `excess` is the exponent by which the widened values are too large.
  __device__ static float row_scale(int top, int excess = 0) {
    return top == kNan ? NAN : ldexpf(1, top - 127 - excess);
  }

  // How far a run's scale lies below the row's.
  __device__ static int below(const RowPacker& row, const RunPlace& run, int top) {
    return run.inside ? max(top - row.scale<uint8_t>(run.start), 0) : 0;
  }

  __device__ static void write_scale(const RowPacker& row, const RunPlace& run, int scale) {
    if (in_quad() == 0) run.block[scales_at(run.index) + row.index] = max(scale, 0);
  }

  // `bytes` are the exponents of the four rows' BF16 factors.
  __device__ static Pair<Element::bf16> factor(uint32_t bytes, int row) {
    return spread_half<Element::bf16>((row % 2 == 0 ? bytes << 7 : bytes >> 1) & 0x7f807f80,
                                      row / 2);
  }
};

}  // namespace cubinet::kernels::experts
