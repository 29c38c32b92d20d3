// What a format's `pack_row` works with. The four lanes of a quad pack one row together.
#pragma once

#include "checkpoint.cuh"
#include "packed.cuh"

namespace cubinet::kernels::experts {

struct RunPlace {
  char* block;
  int index;  // in the block
  int start;  // its first column
  bool inside;
};

__device__ inline int largest_in_quad(int value) {
  value = max(value, __shfl_xor_sync(kWholeWarp, value, 1));
  return max(value, __shfl_xor_sync(kWholeWarp, value, 2));
}

// One row of the checkpoint, and its places in the packed matrix.
class RowPacker : public SourceRow {
 public:
  __device__ RowPacker(const PackExperts& pack, int expert, int slab, int index)
      : SourceRow(pack, expert, row_of(pack.matrix, slab, quad(), index)),
        matrix(pack.matrix),
        expert(expert),
        slab(slab),
        index(index) {}

  // The largest `size(column)` of the groups' scales. A group of zeros may have any scale, and so
  // does not count.
  template <typename Size, typename IsZero>
  __device__ int top_scale(const Size& size, const IsZero& is_zero) const {
    int top = 0;
    for (int start = in_quad() * group_size(); start < matrix.k; start += 4 * group_size()) {
      const int own = size(start);
      for (int i = 0; i < group_size() && own > top; ++i) {
        if (!is_zero(start + i)) top = own;
      }
    }
    return largest_in_quad(top);
  }

  // It visits the runs past the last column too, since those have scales.
  template <int Runs = kRunsPerStep, typename Visit>
  __device__ void for_each_run(const Visit& visit) const {
    for (int run = 0; run < matrix.steps * Runs; ++run) {
      visit(RunPlace{const_cast<char*>(block_of(matrix, expert, slab, run / Runs)), run % Runs,
                     run * kRunColumns, run * kRunColumns < matrix.k});
    }
  }

  // Writes the lane's word of 4-bit weights. `bits(i, column)` gives the i-th in its place.
  template <typename Kind, typename Bits>
  __device__ void write_word(const RunPlace& run, const Bits& bits) const {
    if (!run.inside) return;
    uint32_t word = 0;
    for (int i = 0; i < 8; ++i) word |= bits(i, run.start + column_in_run<Kind>(i));
    reinterpret_cast<uint32_t*>(run.block + words_at(run.index))[index] = word;
  }

  __device__ void write_row_scale(float scale) const {
    if (in_quad() == 0)
      const_cast<float*>(&packed_row_scales(matrix, expert, slab)->x)[index] = scale;
  }

  // Of the i-th of a lane's eight weights.
  template <typename Kind>
  __device__ static int column_in_run(int i) {
    return (i / Kind::adjacent * 4 + in_quad()) * Kind::adjacent + i % Kind::adjacent;
  }

  const ExpertMatrix& matrix;
  const int expert;
  const int slab;
  const int index;  // among the lane's four rows
};

}  // namespace cubinet::kernels::experts
