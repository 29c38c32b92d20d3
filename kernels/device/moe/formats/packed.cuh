// What the packed formats share. A word holds a lane's 8 weights of one row in one run, arranged so
// that they come out in as few instructions as possible: at 4 bits, memory delivers weights about
// as fast as an SM can convert them. The struct of such a format also has:
//
//   most_scale_bytes  The room that a block's scales and zero points may take.
//   pack_row          Packs one row, with the RowPacker that it gets.
//   read_scales       Reads a run's scales. Its `read` loads a Packed<N> from an offset in a block.
//   read_step_scales  With FP8 rows: reads a word of one tile's scales for each run of a step.
//   to_fp8            With FP8 rows: one row of a run, as E4M3.
//   read_units        With `scales_steps`, to_fp8 leaves the scales out. This reads a step's.
//   unit_ratio        With `scales_steps`: what a row's sums are multiplied by after a step.
#pragma once

#include "kind.cuh"

namespace cubinet::kernels::experts {

// A lane's part of a run.
struct Run {
  Packed<4> words;       // one for each row
  Packed<4> more_words;  // with 8 bits, each tile has four words
  Packed<2> scales;
  uint32_t zero_points;
};

__device__ inline const char* packed_slab(const ExpertMatrix& matrix, int expert, int slab) {
  return matrix.values + expert * matrix.expert_bytes + int64_t{slab} * matrix.packing.slab_bytes;
}

// The address of its first run.
__device__ inline const char* block_of(const ExpertMatrix& matrix, int expert, int slab, int step) {
  return packed_slab(matrix, expert, slab) +
         (step * matrix.packing.block_bytes - matrix.packing.scales_at);
}

__device__ inline const float4* packed_row_scales(const ExpertMatrix& matrix, int expert,
                                                  int slab) {
  return reinterpret_cast<const float4*>(packed_slab(matrix, expert, matrix.slabs)) + 8 * slab +
         quad();
}

__device__ inline int words_at(int run) { return 16 * (32 * run + lane()); }

struct PackedRowScales {
  __device__ static bool has_row_scales(const ExpertMatrix&) { return true; }
  __device__ static void load_row_scales(float (&scales)[4], const ExpertMatrix& matrix, int expert,
                                         int slab) {
    const float4 all = *packed_row_scales(matrix, expert, slab);
    scales[0] = all.x, scales[1] = all.y, scales[2] = all.z, scales[3] = all.w;
  }
};

template <ExpertFormat Format, typename Read>
__device__ Run read_run(const Packing& packing, int index, const Read& read) {
  constexpr int kLoads = Kind<Format>::bits / 4;
  Run run{read(Packed<4>{}, words_at(kLoads * index))};
  if constexpr (kLoads == 2) run.more_words = read(Packed<4>{}, words_at(2 * index + 1));
  Kind<Format>::read_scales(run, packing, index, read);
  return run;
}

}  // namespace cubinet::kernels::experts
