// What the packed formats share. A word holds a lane's 8 weights of one row in one run, arranged so
// that they come out in as few instructions as possible: at 4 bits, memory delivers weights about
// as fast as an SM can convert them. The struct of such a format also has:
//
//   most_scale_bytes  The room that a block's scales and zero points may take.
//   put               Writes a weight into its word.
//   pack_scale        Writes a group's scale into its block.
//   read_scales       Reads a run's scales. Its `read` loads a Packed<N> from an offset in a block.
//   read_step_scales  With FP8 rows: reads a word of scales for each run of a step.
//   to_fp8            With FP8 rows: one row of a run, as E4M3.
#pragma once

#include "kind.cuh"

namespace cubinet::kernels::experts {

// A lane's part of a run.
struct Run {
  Packed<4> words;  // one for each row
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

template <ExpertFormat Format, typename Read>
__device__ Run read_run(const Packing& packing, int index, const Read& read) {
  Run run{read(Packed<4>{}, words_at(index))};
  Kind<Format>::read_scales(run, packing, index, read);
  return run;
}

}  // namespace cubinet::kernels::experts
